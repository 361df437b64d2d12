/// Branches and loops.
#include "arith/simplify.h"
#include "graph/control.h"
#include "onnx/node.h"

namespace weft::onnx_import {
namespace {

Expr only_element(Node& node, const Buffer& tensor, DType type) {
  if (tensor.type() != type)
    fail("a condition or count must be {}, and is {}", type, tensor.type());
  node.graph.assume(
      eq(product(tensor.shape()), 1),
      fmt::format("a condition or count must be a scalar, and has shape {}", tensor.shape()));
  return simplify(node.graph.known().fold_loads(tensor(Indices(tensor.rank(), 0))));
}

std::vector<Buffer> tensors(Node& node, std::vector<Buffer> values) {
  if (std::ranges::any_of(
          values, [&](const Buffer& value) { return !value || node.scope.is_container(value); })) {
    fail("a sequence can pass only through a branch or loop whose course is known at compile time");
  }
  return values;
}

Outputs import_if(Node& node) {
  const Expr condition = only_element(node, node.input(0), DType::Bool);
  const auto branch = [&](const char* name) {
    return [&, name] {
      std::vector<Buffer> outputs = node.scope.enter(node.subgraph(name), {});
      return condition.as_integer() ? outputs : tensors(node, outputs);
    };
  };
  const graph::Builder::Mark start = node.graph.mark();
  try {
    return graph::branch(node.graph, condition, branch("then_branch"), branch("else_branch"));
  } catch (const graph::Mismatch&) {
    if (condition.reads_memory()) throw UnknownValue{node.input(0), 0};
  }
  // Ranks are static, so only one branch can be compiled: the one that larger extents take.
  node.graph.take_function(start, {});
  const bool holds = typical_size(cast(DType::I64, condition) + 1) == 2;
  node.graph.assume(
      eq(condition, boolean(holds)),
      "the other branch gives another rank; compile for these shapes with --shape or --dim");
  return node.scope.enter(node.subgraph(holds ? "then_branch" : "else_branch"), {});
}

Outputs import_loop(Node& node) {
  const std::vector<Buffer> carried(
      node.operands().begin() + std::min<ptrdiff_t>(2, std::ssize(node.operands())),
      node.operands().end());
  const auto body = [&](const Expr& step, const std::vector<Buffer>& values) {
    const std::vector outputs = node.scope.enter(
        node.subgraph("body"), concatenated({graph::filled(node.graph, {}, step),
                                             graph::filled(node.graph, {}, boolean(true))},
                                            values));
    if (outputs.size() <= values.size()) fail("its body has too few outputs");
    const auto scanned = outputs.begin() + 1 + std::ssize(values);
    graph::Iteration iteration{{outputs.begin() + 1, scanned},
                               tensors(node, {scanned, outputs.end()})};
    if (!step.as_integer()) tensors(node, concatenated(carried, iteration.carried));
    if (node.has_input(1)) iteration.goes_on = only_element(node, outputs.front(), DType::Bool);
    return iteration;
  };
  if (!node.has_input(0) && !node.has_input(1)) fail("it would never end");
  constexpr int64_t kMostUnrolledForSequences = 4096;
  const bool carries_sequence = std::ranges::any_of(
      carried, [&](const Buffer& value) { return node.scope.is_container(value); });
  const Expr count = node.has_input(0) ? only_element(node, node.input(0), DType::I64) : INT64_MAX;
  const Expr starts =
      node.has_input(1) ? only_element(node, node.input(1), DType::Bool) : boolean(true);
  if (!carries_sequence)
    return graph::repeat(node.graph, count, starts, tensors(node, carried), body);
  if (count == 0 && node.output_count() == carried.size()) return carried;
  if (!count.as_integer()) throw UnknownValue{node.input(0), 0};
  return graph::repeat(node.graph, count, starts, carried, body, kMostUnrolledForSequences);
}

Outputs import_scan(Node& node) {
  const std::vector<Buffer> inputs = node.inputs();
  const int64_t scans = node.attribute<int64_t>("num_scan_inputs");
  if (scans < 1 || scans > std::ssize(inputs))
    fail("it cannot scan {} of {} inputs", scans, inputs.size());
  const std::vector<Buffer> states(inputs.begin(), inputs.end() - scans);
  const auto setting = [&](const char* name, size_t index) {
    const std::vector<int64_t> values = node.integer_list(name, {});
    return index < values.size() ? values[index] : 0;
  };
  std::vector<Buffer> sequences;
  for (auto input = inputs.end() - scans; input != inputs.end(); ++input) {
    sequences.push_back(graph::move_axis(
        node.graph, *input,
        normalize_axis(setting("scan_input_axes", sequences.size()), input->rank()), 0));
    node.graph.assume(eq(sequences.back().shape()[0], sequences[0].shape()[0]),
                      "the scanned inputs differ in length");
  }
  const Expr length = sequences[0].shape()[0];
  std::vector<Buffer> results = graph::repeat(
      node.graph, length, boolean(true), states, [&](const Expr& step, std::vector<Buffer> values) {
        for (size_t index = 0; index < sequences.size(); ++index) {
          values.push_back(
              graph::take(node.graph, sequences[index], 0,
                          setting("scan_input_directions", index) != 0 ? length - 1 - step : step));
        }
        const std::vector<Buffer> outputs =
            tensors(node, node.scope.enter(node.subgraph("body"), values));
        if (outputs.size() < states.size()) fail("its body has too few outputs");
        const auto scanned = outputs.begin() + std::ssize(states);
        return graph::Iteration{{outputs.begin(), scanned}, {scanned, outputs.end()}};
      });
  for (size_t index = 0; states.size() + index < results.size(); ++index) {
    Buffer& result = results[states.size() + index];
    const Buffer ordered = node.graph.map(result.shape(), [&](Indices i) {
      if (setting("scan_output_directions", index) != 0) i[0] = length - 1 - i[0];
      return result(i);
    });
    result = graph::move_axis(node.graph, ordered, 0,
                              normalize_axis(setting("scan_output_axes", index), result.rank()));
  }
  return results;
}

}  // namespace

void add_control_operators(OperatorTable& table) {
  table["If"] = import_if;
  table["Loop"] = import_loop;
  table["Scan"] = [](Node& node) {
    if (node.opset < 9) fail("the batched form of opset 8 is not supported");
    return import_scan(node);
  };
}

}  // namespace weft::onnx_import
