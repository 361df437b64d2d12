#include "onnx/import.h"

#include <set>

#include "onnx/node.h"

namespace weft::onnx_import {
namespace {

constexpr int64_t kOldestOpset = 7;

const OperatorTable& operators() {
  static const OperatorTable table = [] {
    OperatorTable all;
    add_elementwise_operators(all);
    add_shape_operators(all);
    add_indexing_operators(all);
    add_reduction_operators(all);
    add_window_operators(all);
    return all;
  }();
  return table;
}

/// The nodes that the outputs depend on, each after its operands, whatever order the file has.
std::vector<const NodeData*> needed_nodes(const ModelData& model) {
  std::unordered_map<std::string_view, const NodeData*> producers;
  for (const NodeData& node : model.nodes) {
    for (const std::string& output : node.outputs) {
      if (!output.empty() && !producers.emplace(output, &node).second)
        fail("two nodes produce '{}'", output);
    }
  }
  std::vector<const NodeData*> order;
  std::unordered_map<const NodeData*, bool> finished;
  std::vector<std::pair<const NodeData*, size_t>> stack;
  const auto reach = [&](const std::string& name) {
    const auto producer = producers.find(name);
    if (producer == producers.end()) return;
    const auto [state, is_new] = finished.try_emplace(producer->second, false);
    if (is_new) stack.emplace_back(producer->second, 0);
    if (!is_new && !state->second) fail("the graph has a cycle through '{}'", name);
  };
  const auto search_from = [&](const std::string& name) {
    for (reach(name); !stack.empty();) {
      const auto [node, next] = stack.back();
      if (next < node->inputs.size()) {
        ++stack.back().second;
        reach(node->inputs[next]);
      } else {
        finished[node] = true;
        order.push_back(node);
        stack.pop_back();
      }
    }
  };
  std::ranges::for_each(model.outputs, search_from);
  return order;
}

void check_support(const ModelData& model, const std::vector<const NodeData*>& nodes) {
  std::map<std::string, std::vector<std::string>> unsupported;
  for (const NodeData* node : nodes) {
    if (!operators().contains(node->op_type)) unsupported[node->op_type].push_back(node->name);
  }
  if (!unsupported.empty()) {
    fail("unsupported operators:{}",
         fmt::join(mapped(unsupported,
                          [](const auto& entry) {
                            const auto& [op_type, names] = entry;
                            return fmt::format("\n  {} (node '{}'{})", op_type, names.front(),
                                               names.size() > 1
                                                   ? fmt::format(" and {} more", names.size() - 1)
                                                   : "");
                          }),
                   ""));
  }
  if (model.opset == 0) fail("the model names no opset; the file may be truncated");
  if (model.opset < kOldestOpset || model.opset > newest_opset()) {
    fail("the model has opset {}, and {} to {} are supported; onnx.version_converter can change it",
         model.opset, kOldestOpset, newest_opset());
  }
  if (model.outputs.empty()) fail("the model has no outputs");
}

void check_options(const ModelData& model, const Options& options) {
  const std::vector<std::string> inputs = mapped(model.inputs, &InputData::name);
  std::set<std::string> symbols;
  for (const InputData& input : model.inputs) {
    for (const auto& extent : input.shape.value_or(decltype(input.shape)::value_type())) {
      if (const auto* name = std::get_if<std::string>(&extent)) symbols.insert(*name);
    }
  }
  const auto check = [](const auto& given, const auto& known, std::string_view what) {
    for (const auto& [name, value] : given) {
      if (!contains(known, name)) fail("the model has no {} '{}'; it has {}", what, name, known);
    }
  };
  check(options.shapes, inputs, "input");
  check(options.bound, concatenated(inputs, model.replaceable), "input");
  check(options.dims, symbols, "symbolic extent");
}

/// Thrown to start again with more inputs bound.
struct Rebind {
  std::vector<std::string> inputs;
};

class GraphImporter {
 public:
  GraphImporter(const ModelData& model, const Options& options)
      : model_(model), options_(options), dims_(options.dims) {}

  graph::Module run(const std::vector<const NodeData*>& nodes) {
    for (const InputData& input : model_.inputs) {
      in_context(fmt::format("input '{}'", input.name), [&] { pin_extents(input); });
    }
    for (const InputData& input : model_.inputs) {
      in_context(fmt::format("input '{}'", input.name), [&] { add_input(input); });
    }
    for (const NodeData* node : nodes) {
      in_context(fmt::format("node '{}' ({})", node->name, node->op_type),
                 [&] { add_node(*node); });
    }
    return builder_.finish(mapped(
        model_.outputs, [&](const std::string& name) { return graph::Result{value(name), name}; }));
  }

 private:
  const std::vector<int64_t>* given_shape(const InputData& input) const {
    if (const auto bound = options_.bound.find(input.name); bound != options_.bound.end())
      return &bound->second.shape;
    const auto shape = options_.shapes.find(input.name);
    return shape != options_.shapes.end() ? &shape->second : nullptr;
  }

  /// A shape given for one input settles its symbols for the others.
  void pin_extents(const InputData& input) {
    const std::vector<int64_t>* given = given_shape(input);
    if (given == nullptr || !input.shape) return;
    if (given->size() != input.shape->size())
      fail("it has rank {}, and shape {} was given", input.shape->size(), *given);
    for (size_t axis = 0; axis < given->size(); ++axis) {
      const auto* name = std::get_if<std::string>(&(*input.shape)[axis]);
      if (name != nullptr && !is_symbol(*name)) continue;
      const int64_t wanted = name != nullptr
                                 ? dims_.try_emplace(*name, (*given)[axis]).first->second
                                 : std::get<int64_t>((*input.shape)[axis]);
      if (wanted != (*given)[axis])
        fail("axis {} must be {}, and shape {} was given", axis, wanted, *given);
    }
  }

  /// Exporters use these for extents that are open but unrelated.
  static bool is_symbol(const std::string& name) {
    return !name.empty() && name != "?" && name != "None";
  }

  void add_input(const InputData& input) {
    const DType type = dtype_from_onnx(input.element_type);
    if (const auto bound = options_.bound.find(input.name); bound != options_.bound.end()) {
      if (bound->second.type != type) fail("it must be {}, and is {}", type, bound->second.type);
      return add_constant(input.name, bound->second);
    }
    Shape shape;
    if (const std::vector<int64_t>* given = given_shape(input)) {
      shape.assign(given->begin(), given->end());
    } else if (input.shape) {
      for (const auto& extent : *input.shape) {
        const auto* name = std::get_if<std::string>(&extent);
        if (name == nullptr) {
          shape.emplace_back(std::get<int64_t>(extent));
        } else if (dims_.contains(*name)) {
          shape.emplace_back(dims_[*name]);
        } else {
          shape.push_back(Expr::symbol(
              is_symbol(*name) ? *name : fmt::format("{}.{}", input.name, shape.size())));
        }
      }
    } else if (const auto sample = options_.available.find(input.name);
               sample != options_.available.end()) {
      shape.assign(sample->second.shape.begin(), sample->second.shape.end());
    } else {
      fail("its rank is not declared; give it with --shape");
    }
    values_[input.name] = builder_.parameter(input.name, type, shape);
  }

  void add_constant(const std::string& name, const Array& array, bool replaceable = false) {
    builder_.start_node(name, "");
    values_[name] = builder_.constant(array.type, array.shape, array.data, replaceable ? name : "");
  }

  Buffer value(const std::string& name) {
    if (!values_.contains(name)) {
      const auto initializer = model_.initializers.find(name);
      if (initializer == model_.initializers.end()) fail("nothing produces '{}'", name);
      const Array array = in_context(fmt::format("initializer '{}'", name), initializer->second);
      const auto bound = options_.bound.find(name);
      if (bound != options_.bound.end() && bound->second.type != array.type)
        fail("input '{}' must be {}, and is {}", name, array.type, bound->second.type);
      const bool is_bound = bound != options_.bound.end();
      add_constant(name, is_bound ? bound->second : array,
                   !is_bound && contains(model_.replaceable, name));
    }
    return values_[name];
  }

  void add_node(const NodeData& data) {
    Node node(
        data,
        mapped(data.inputs,
               [&](const std::string& name) { return name.empty() ? Buffer() : value(name); }),
        model_.opset, builder_);
    builder_.start_node(data.outputs.front(), data.name);
    try {
      const Outputs outputs = operators().at(data.op_type)(node);
      for (size_t index = 0; index < data.outputs.size(); ++index) {
        if (!node.wants_output(index)) continue;
        if (index >= outputs.size()) fail("output {} is not supported", index);
        values_[data.outputs[index]] = outputs[index];
      }
    } catch (const UnknownValue& unknown) {
      const std::vector<std::string> inputs = inputs_behind(unknown.tensor);
      const auto is_available = [&](const std::string& name) {
        return options_.available.contains(name) || model_.initializers.contains(name);
      };
      if (!inputs.empty() && std::ranges::all_of(inputs, is_available)) throw Rebind{inputs};
      fail("'{}' decides a shape or an axis, so it must be known at compile time; {}",
           data.inputs[unknown.input],
           inputs.empty() ? "pin the input shapes with --shape or --dim"
                          : fmt::format("give {} with --bind", fmt::join(inputs, " and ")));
    }
  }

  /// The model's inputs whose elements `tensor` depends on.
  std::vector<std::string> inputs_behind(const Buffer& tensor) const {
    std::unordered_set<Buffer> needed = {tensor};
    const graph::Function& function = builder_.function();
    std::vector<std::string> names;
    for (size_t index = function.body.size(); index-- > 0;) {
      if (!needed.contains(function.body[index].tensor())) continue;
      for (const Buffer& operand : function.body[index].operands()) needed.insert(operand);
      const auto* constant = std::get_if<graph::Constant>(&function.body[index].op);
      if (constant != nullptr && !constant->replaceable_as.empty())
        names.push_back(constant->replaceable_as);
    }
    for (const graph::Value& param : function.params) {
      if (needed.contains(param.tensor)) names.push_back(param.tensor.name());
    }
    return names;
  }

  const ModelData& model_;
  const Options& options_;
  std::map<std::string, int64_t> dims_;
  graph::Builder builder_;
  std::unordered_map<std::string, Buffer> values_;
};

}  // namespace

Imported import_model(const std::filesystem::path& path, const Options& options) {
  Bytes::map_file(path);  // Its error names the path already.
  return in_context(path.string(), [&] {
    const ModelData model = read_model(path);
    const std::vector<const NodeData*> nodes = needed_nodes(model);
    check_support(model, nodes);
    check_options(model, options);
    for (Options attempt = options;;) {
      try {
        return Imported{GraphImporter(model, attempt).run(nodes),
                        mapped(attempt.bound, [](const auto& entry) { return entry.first; })};
      } catch (const Rebind& rebind) {
        for (const std::string& name : rebind.inputs) {
          attempt.bound[name] = options.available.contains(name) ? options.available.at(name)
                                                                 : model.initializers.at(name)();
        }
      }
    }
  });
}

std::vector<std::string> supported_operators() {
  return mapped(operators(), [](const auto& entry) { return entry.first; });
}

}  // namespace weft::onnx_import
