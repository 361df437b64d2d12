#include "onnx/scope.h"

#include <set>

namespace weft::onnx_import {
namespace {

constexpr int kMaxDepth = 32;
constexpr int64_t kMaxNodes = 1'000'000;

std::vector<const GraphData*> subgraphs_of(const NodeData& node) {
  std::vector<const GraphData*> graphs;
  for (const auto& [name, attribute] : node.attributes) {
    if (const auto* graph = std::get_if<std::shared_ptr<const GraphData>>(&attribute))
      graphs.push_back(graph->get());
  }
  return graphs;
}

/// A node's inputs, and what its subgraphs read from around them.
std::vector<std::string> names_read(const NodeData& node) {
  std::vector<std::string> names = node.inputs;
  for (const GraphData* graph : subgraphs_of(node)) {
    std::set<std::string> read(graph->outputs.begin(), graph->outputs.end());
    for (const NodeData& inner : graph->nodes)
      std::ranges::copy(names_read(inner), std::inserter(read, read.end()));
    for (const InputData& input : graph->inputs) read.erase(input.name);
    for (const auto& [name, initializer] : graph->initializers) read.erase(name);
    for (const NodeData& inner : graph->nodes) {
      for (const std::string& output : inner.outputs) read.erase(output);
    }
    names.insert(names.end(), read.begin(), read.end());
  }
  return names;
}

/// The nodes that the outputs depend on, each after its operands, whatever order the file has.
std::vector<const NodeData*> needed_nodes(const GraphData& graph,
                                          const std::vector<std::string>& outputs) {
  std::unordered_map<std::string_view, const NodeData*> producers;
  for (const NodeData& node : graph.nodes) {
    for (const std::string& output : node.outputs) {
      if (!output.empty() && !producers.emplace(output, &node).second)
        fail("two nodes produce '{}'", output);
    }
  }
  struct Visit {
    const NodeData* node;
    std::vector<std::string> names;
    size_t next = 0;
  };
  std::vector<const NodeData*> order;
  std::unordered_map<const NodeData*, bool> finished;
  std::vector<Visit> stack = {{nullptr, outputs}};
  while (!stack.empty()) {
    Visit& visit = stack.back();
    if (visit.next == visit.names.size()) {
      finished[visit.node] = true;
      if (visit.node != nullptr) order.push_back(visit.node);
      stack.pop_back();
    } else if (const auto producer = producers.find(visit.names[visit.next++]);
               producer != producers.end()) {
      const auto [state, is_new] = finished.try_emplace(producer->second, false);
      if (!is_new && !state->second) fail("the graph has a cycle through '{}'", producer->first);
      if (is_new) stack.push_back({producer->second, names_read(*producer->second)});
    }
  }
  return order;
}

/// What a model's nodes come to, found without expanding any function twice.
struct Survey {
  std::map<std::string, std::vector<std::string>> unsupported;  // Names, by operator.
  std::unordered_map<const void*, int64_t> function_sizes;

  int64_t count_nodes(const GraphData& graph, int depth = 0) {
    if (depth > kMaxDepth) fail("functions and subgraphs nest more than {} deep", kMaxDepth);
    int64_t count = 0;
    for (const NodeData* node : needed_nodes(graph, graph.outputs)) {
      if (!node->expand && !operators().contains(node->op_type))
        unsupported[node->op_type].push_back(node->name);
      if (node->unchanged_since > graph.opset)
        unsupported[fmt::format("{} of opset {}", node->op_type, graph.opset)].push_back(
            node->name);
      for (const GraphData* inner : subgraphs_of(*node)) count += count_nodes(*inner, depth + 1);
      if (const void* function = node->local_function) {
        if (!function_sizes.contains(function))
          function_sizes.emplace(function, count_nodes(node->expand({}), depth + 1));
        count += function_sizes.at(function);
      }
      if (++count > kMaxNodes) fail("the model expands to more than {} nodes", kMaxNodes);
    }
    return count;
  }
};

}  // namespace

const OperatorTable& operators() {
  static const OperatorTable table = [] {
    OperatorTable all;
    for (const auto& add :
         {add_elementwise_operators, add_shape_operators, add_indexing_operators,
          add_reduction_operators, add_window_operators, add_rearranging_operators,
          add_sampling_operators, add_algebra_operators, add_selection_operators,
          add_quantized_operators, add_control_operators, add_sequence_operators,
          add_recurrent_operators, add_microsoft_operators, add_microsoft_attention_operators,
          add_microsoft_quantized_operators}) {
      add(all);
    }
    return all;
  }();
  return table;
}

void check_support(const GraphData& model) {
  if (model.opset == 0) fail("the model names no opset; the file may be truncated");
  if (model.opset > newest_opset())
    fail("the model has opset {}, and the newest supported is {}", model.opset, newest_opset());
  if (model.outputs.empty()) fail("the model has no outputs");
  for (const std::string& name : concatenated(mapped(model.inputs, &InputData::name),
                                              concatenated(model.outputs, model.replaceable))) {
    if (name.empty() || contains(name, '\0'))
      fail("{:?} cannot be the name of an input or output", name);
  }
  Survey survey;
  survey.count_nodes(model);
  if (survey.unsupported.empty()) return;
  const auto line = [](const auto& entry) {
    const auto& [op_type, names] = entry;
    return fmt::format("\n  {} (node '{}'{})", op_type, names.front(),
                       names.size() > 1 ? fmt::format(" and {} more", names.size() - 1) : "");
  };
  fail("unsupported operators:{}", fmt::join(mapped(survey.unsupported, line), ""));
}

std::vector<Buffer> GraphScope::import_outputs(const std::function<bool(size_t)>& wanted) {
  std::vector<std::string> outputs = graph_.outputs;
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (!wanted(index)) outputs[index].clear();
  }
  for (const NodeData* node : needed_nodes(graph_, outputs)) {
    in_context(fmt::format("node '{}' ({})", node->name, node->op_type), [&] { add_node(*node); });
  }
  return mapped(outputs, [&](const std::string& name) { return value(name); });
}

GraphScope GraphScope::nested(const GraphData& graph, const std::vector<Buffer>& inputs) {
  if (depth_ == kMaxDepth) fail("functions and subgraphs nest more than {} deep", kMaxDepth);
  if (inputs.size() > graph.inputs.size())
    fail("its body takes {} inputs, and {} were given", graph.inputs.size(), inputs.size());
  GraphScope inner(import_, graph);
  inner.depth_ = depth_ + 1;
  inner.caller_ = caller_;
  for (size_t index = 0; index < graph.inputs.size(); ++index)
    inner.define(graph.inputs[index].name, index < inputs.size() ? inputs[index] : Buffer());
  return inner;
}

std::vector<Buffer> GraphScope::enter(const GraphData& subgraph,
                                      const std::vector<Buffer>& inputs) {
  GraphScope inner = nested(subgraph, inputs);
  inner.outer_ = this;
  std::vector<Buffer> outputs = inner.import_outputs();
  if (contains(outputs, Buffer())) fail("an output of its body has no value");
  return outputs;
}

Buffer GraphScope::make_container(std::vector<Buffer> items) {
  return import_.containers.emplace(Buffer("container", DType::Bool, {}), std::move(items))
      .first->first;
}

const std::vector<Buffer>& GraphScope::items_of(const Buffer& container) const {
  if (!is_container(container)) fail("an input must be a sequence");
  return import_.containers.at(container);
}

Buffer GraphScope::value(const std::string& name) {
  if (name.empty()) return {};
  if (const auto found = values_.find(name); found != values_.end()) return found->second;
  const auto initializer = graph_.initializers.find(name);
  if (initializer == graph_.initializers.end()) {
    if (outer_ == nullptr) fail("nothing produces '{}'", name);
    return outer_->value(name);
  }
  const Array array = in_context(fmt::format("initializer '{}'", name), initializer->second);
  import_.builder.start_node(name, "");
  const Buffer weight = import_.builder.constant(
      array.type, array.shape, array.data,
      depth_ == 0 && contains(graph_.replaceable, name) && !array.of_nibbles ? name : "");
  if (array.of_nibbles) import_.nibbles.insert(weight);
  return values_[name] = weight;
}

void GraphScope::add_node(const NodeData& data) {
  if (++import_.nodes > kMaxNodes) fail("the model expands to more than {} nodes", kMaxNodes);
  // What a subgraph reads from here must be defined here, before any of its own values.
  std::vector<Buffer> inputs =
      mapped(names_read(data), [&](const std::string& name) { return value(name); });
  inputs.resize(data.inputs.size());
  Node node(data, inputs, graph_.opset, import_.builder, *this);
  const std::string& name = caller_.empty() ? data.name : caller_;
  import_.builder.start_node(data.outputs.front(), name);
  try {
    if (!data.expand && !operators().contains(data.op_type)) fail("the operator is not supported");
    const Outputs outputs =
        data.expand ? call_function(data, node, name) : operators().at(data.op_type)(node);
    if (!data.expand && !outputs.empty()) track_nibbles(data, node, outputs.front());
    for (size_t index = 0; index < data.outputs.size(); ++index) {
      if (!node.wants_output(index)) continue;
      if (index >= outputs.size() || !outputs[index]) fail("output {} is not supported", index);
      values_[data.outputs[index]] = outputs[index];
    }
  } catch (const UnknownValue& unknown) {
    const std::string reason =
        fmt::format("'{}' decides a shape or an axis, so it must be known at compile time",
                    data.inputs[unknown.input]);
    const std::vector<std::string> needed = inputs_behind(unknown.tensor);
    if (needed.empty()) fail("{}; pin the input shapes with --shape or --dim", reason);
    throw NeedsInputs{needed, fmt::format("node '{}' ({}): {}", name, data.op_type, reason)};
  }
}

/// Notes a result of 4-bit integers, and refuses an operator that would take them for bytes.
void GraphScope::track_nibbles(const NodeData& data, const Node& node, const Buffer& result) {
  const std::string& op = data.op_type;
  if (op == "Constant" && node.has("value") && node.attribute<Array>("value").of_nibbles)
    import_.nibbles.insert(result);
  if (std::ranges::none_of(node.operands(),
                           [&](const Buffer& input) { return holds_nibbles(input); }))
    return;
  if (contains(
          std::array{"QuantizeLinear", "Identity", "Reshape", "Transpose", "Squeeze", "Unsqueeze"},
          op)) {
    import_.nibbles.insert(result);
  } else if (!contains(
                 std::array{"DequantizeLinear", "Shape", "com.microsoft.GatherBlockQuantized"},
                 op) &&
             (op != "Cast" || result == node.input(0))) {
    fail("4-bit integers are not supported here");
  }
}

std::vector<Buffer> GraphScope::call_function(const NodeData& data, const Node& node,
                                              const std::string& name) {
  const GraphData body =
      data.expand(mapped(node.operands(), [](const Buffer& input) -> std::optional<TypeData> {
        if (!input) return std::nullopt;
        return TypeData{input.type(), mapped(input.shape(), [](const Expr& extent) {
                          return extent.as_integer().value_or(-1);
                        })};
      }));
  GraphScope inner = nested(body, node.operands());
  if (data.local_function == nullptr) inner.caller_ = name;
  return inner.import_outputs([&](size_t index) { return node.wants_output(index); });
}

std::unordered_set<Buffer> GraphScope::values_behind(const Buffer& tensor) const {
  std::unordered_set<Buffer> needed = {tensor};
  const std::vector<graph::Binding>& body = import_.builder.function().body;
  for (auto binding = body.rbegin(); binding != body.rend(); ++binding) {
    if (std::ranges::none_of(binding->results, [&](const graph::Value& result) {
          return needed.contains(result.tensor);
        }))
      continue;
    for (const Buffer& operand : binding->operands()) needed.insert(operand);
  }
  return needed;
}

bool GraphScope::depends_on_data(const Buffer& value) const {
  constexpr int64_t kMostBound = 16;
  const std::unordered_set<Buffer> behind = values_behind(value);
  return std::ranges::any_of(
             import_.builder.function().params,
             [&](const graph::Value& param) {
               return behind.contains(param.tensor) &&
                      product(param.tensor.shape()).as_integer().value_or(INT64_MAX) > kMostBound;
             }) ||
         (outer_ != nullptr && inputs_behind(value).empty());
}

/// The model's inputs whose elements `tensor` depends on.
std::vector<std::string> GraphScope::inputs_behind(const Buffer& tensor) const {
  const std::unordered_set<Buffer> needed = values_behind(tensor);
  const graph::Function& function = import_.builder.function();
  std::vector<std::string> names;
  for (auto binding = function.body.rbegin(); binding != function.body.rend(); ++binding) {
    if (!needed.contains(binding->tensor())) continue;
    const auto* constant = std::get_if<graph::Constant>(&binding->op);
    if (constant != nullptr && !constant->replaceable_as.empty())
      names.push_back(constant->replaceable_as);
  }
  for (const graph::Value& param : function.params) {
    if (needed.contains(param.tensor)) names.push_back(param.tensor.name());
  }
  return names;
}

}  // namespace weft::onnx_import
