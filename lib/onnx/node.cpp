#include "onnx/node.h"

#include <numeric>

#include "arith/simplify.h"

namespace weft::onnx_import {

const Buffer& Node::input(size_t index) const {
  if (!has_input(index)) fail("input {} is missing", index);
  if (scope.is_container(inputs_[index])) fail("input {} must be a tensor", index);
  return inputs_[index];
}

std::vector<Buffer> Node::inputs() const {
  return mapped(axis_range(0, std::max<size_t>(inputs_.size(), 1)),
                [&](int64_t index) { return input(index); });
}

Expr Node::scalar(size_t index) const {
  const Buffer& tensor = input(index);
  graph.assume(eq(product(tensor.shape()), 1),
               fmt::format("input {} must be a scalar, and has shape {}", index, tensor.shape()));
  return graph.known().fold_loads(tensor(Indices(tensor.rank(), 0)));
}

std::vector<Expr> Node::positions(size_t index) const {
  constexpr int64_t kMostMeasured = 32;
  const Buffer& tensor = input(index);
  const int64_t count = product(tensor.shape()).as_integer().value_or(INT64_MAX);
  if (graph.known().elements(tensor) == nullptr &&
      (count > kMostMeasured || !scope.depends_on_data(tensor)))
    throw UnknownValue{tensor, index};
  if (is_float(tensor.type())) fail("input {} must hold integers, and is {}", index, tensor.type());
  return mapped(axis_range(0, count), [&](int64_t offset) {
    return cast(DType::I64,
                graph.known().fold_loads(tensor(unflatten_index(offset, tensor.shape()))));
  });
}

std::vector<Expr> Node::extents(size_t index) const {
  return mapped(positions(index), [&](const Expr& element) { return graph.measure(element); });
}

std::vector<int64_t> Node::integers(size_t index) const {
  const auto numbers = static_shape(positions(index));
  if (!numbers) throw UnknownValue{input(index), index};
  return *numbers;
}

std::optional<std::vector<Expr>> Node::list(std::string_view name, size_t input,
                                            int64_t since) const {
  if (opset >= since) return has_input(input) ? std::optional(extents(input)) : std::nullopt;
  if (!has(name)) return std::nullopt;
  const auto& numbers = attribute<std::vector<int64_t>>(name);
  return std::vector<Expr>(numbers.begin(), numbers.end());
}

std::optional<std::vector<int64_t>> Node::axes(size_t input, int64_t since, size_t rank) const {
  if (opset >= since ? !has_input(input) : !has("axes")) return std::nullopt;
  std::vector<int64_t> result;
  for (int64_t axis : opset >= since ? integers(input) : integer_list("axes", {})) {
    if (contains(result, normalize_axis(axis, rank))) fail("axis {} is listed twice", axis);
    result.push_back(normalize_axis(axis, rank));
  }
  return result;
}

const Buffer& Node::input(size_t index, size_t rank) const {
  if (input(index).rank() != rank)
    fail("input {} must have rank {}, and has shape {}", index, rank, input(index).shape());
  return input(index);
}

Buffer Node::input(size_t index, const Shape& shape) const {
  const Buffer& tensor = input(index, shape.size());
  Expr same = boolean(true);
  for (size_t axis = 0; axis < shape.size(); ++axis)
    same = same & eq(tensor.shape()[axis], shape[axis]);
  graph.assume(same, fmt::format("input {} must have shape {}, and has {}", index,
                                 mapped(shape, simplify), tensor.shape()));
  return tensor;
}

std::vector<double> Node::reals(size_t index) const {
  const std::vector<Expr>* elements = graph.known().elements(input(index));
  const auto is_number = [](const Expr& element) { return element.is(Op::Constant); };
  if (elements == nullptr || !std::ranges::all_of(*elements, is_number))
    throw UnknownValue{input(index), index};
  return mapped(*elements, [](const Expr& element) { return element.value().real(); });
}

Expr Node::extent(size_t index) const {
  scalar(index);
  return extents(index).front();
}

std::string Node::choice(std::string_view name, const std::vector<std::string>& choices) const {
  std::string chosen = text(name, choices.front());
  if (!contains(choices, chosen))
    fail("'{}' is '{}', and must be one of {}", name, chosen, fmt::join(choices, ", "));
  return chosen;
}

Expr checked_index(Node& node, const Expr& element, const Expr& extent) {
  if (!is_integer(element.type())) fail("indices must be integers, and are {}", element.type());
  const Expr index = cast(DType::I64, node.graph.known().fold_loads(element));
  Expr position = simplify(select(lt(index, 0), index + extent, index));
  if (position.reads_memory()) return Expr::make(Op::CheckIndex, {position, extent});
  node.graph.assume(le(0, position) & lt(position, extent),
                    fmt::format("index {} is out of range for extent {}", index, extent));
  return position;
}

void require_elements(Node& node, const Expr& extent, const Buffer& indices) {
  node.graph.assume(lt(0, extent) | eq(product(indices.shape()), 0),
                    "there are indices into an empty axis");
}

int64_t normalize_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) fail("axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + count : axis;
}

std::vector<int64_t> axis_range(size_t from, size_t to) {
  std::vector<int64_t> axes(to > from ? to - from : 0);
  std::iota(axes.begin(), axes.end(), from);
  return axes;
}

}  // namespace weft::onnx_import
