/// Sequences and optionals, whose lengths and positions must be known at compile time.
#include "onnx/node.h"

namespace weft::onnx_import {
namespace {

std::vector<Buffer> sequence(Node& node) {
  return node.scope.items_of(node.operands().empty() ? Buffer() : node.operands().front());
}

/// The position that an input gives among `places`, or the last one.
int64_t position(Node& node, size_t input, int64_t length, int64_t places) {
  if (node.has_input(input)) node.scalar(input);
  const int64_t given = node.has_input(input) ? node.integers(input).front() : places - 1;
  if (given < -length || given >= places)
    fail("position {} is out of range for a sequence of {}", given, length);
  return given < 0 ? given + length : given;
}

Outputs import_split_to_sequence(Node& node) {
  constexpr int64_t kMostParts = 4096;
  const Buffer& x = node.input(0);
  const int64_t axis = normalize_axis(node.integer("axis", 0), x.rank());
  Shape sizes;
  if (node.has_input(1) && node.input(1).rank() > 0) {
    sizes = node.extents(1);
  } else {
    const int64_t size = node.has_input(1) ? node.integers(1).front() : 1;
    const int64_t extent = x.shape()[axis].as_integer().value_or(-1);
    if (extent < 0)
      fail("the number of parts must be known; pin {} with --shape or --dim", x.shape()[axis]);
    if (size < 1 || extent / size > kMostParts)
      fail("it cannot make parts of {} from {} elements", size, extent);
    for (int64_t start = 0; start < extent; start += size)
      sizes.emplace_back(std::min(size, extent - start));
  }
  const bool drops_axis = !node.has_input(1) && node.integer("keepdims", 1) == 0;
  Expr end = 0;
  return node.scope.make_container(mapped(sizes, [&](const Expr& size) {
    const Expr start = std::exchange(end, end + size);
    return drops_axis ? graph::take(node.graph, x, axis, start)
                      : graph::slice(node.graph, x, axis, start, size);
  }));
}

Outputs import_concat_from_sequence(Node& node) {
  const std::vector<Buffer> parts = sequence(node);
  if (parts.empty()) fail("the sequence is empty");
  const bool stacks = node.integer("new_axis", 0) != 0;
  const int64_t axis =
      normalize_axis(node.attribute<int64_t>("axis"), parts.front().rank() + (stacks ? 1 : 0));
  return stacks ? graph::stack(node.graph, parts, axis)
                : graph::concatenate(node.graph, parts, axis);
}

/// An optional is its element. One without is an empty container.
bool has_element(Node& node) {
  return node.has_input(0) &&
         !(node.scope.is_container(node.operands()[0]) && sequence(node).empty());
}

}  // namespace

void add_sequence_operators(OperatorTable& table) {
  table["SequenceEmpty"] = [](Node& node) { return node.scope.make_container({}); };
  table["SequenceConstruct"] = [](Node& node) { return node.scope.make_container(node.inputs()); };
  table["SequenceLength"] = [](Node& node) {
    return graph::filled(node.graph, {}, sequence(node).size());
  };
  table["SequenceAt"] = [](Node& node) {
    const std::vector<Buffer> items = sequence(node);
    return items[position(node, 1, std::ssize(items), std::ssize(items))];
  };
  table["SequenceInsert"] = [](Node& node) {
    std::vector<Buffer> items = sequence(node);
    items.insert(items.begin() + position(node, 2, std::ssize(items), std::ssize(items) + 1),
                 node.input(1));
    return node.scope.make_container(items);
  };
  table["SequenceErase"] = [](Node& node) {
    std::vector<Buffer> items = sequence(node);
    if (items.empty()) fail("the sequence is empty");
    items.erase(items.begin() + position(node, 1, std::ssize(items), std::ssize(items)));
    return node.scope.make_container(items);
  };
  table["SplitToSequence"] = import_split_to_sequence;
  table["ConcatFromSequence"] = import_concat_from_sequence;
  table["Optional"] = [](Node& node) {
    return node.has_input(0) ? node.operands()[0] : node.scope.make_container({});
  };
  table["OptionalHasElement"] = [](Node& node) {
    return graph::filled(node.graph, {}, boolean(has_element(node)));
  };
  table["OptionalGetElement"] = [](Node& node) {
    if (!has_element(node)) fail("the optional is empty");
    return node.operands()[0];
  };
}

}  // namespace weft::onnx_import
