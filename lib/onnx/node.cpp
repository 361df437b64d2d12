#include "onnx/node.h"

#include <numeric>

namespace weft::onnx_import {

const Buffer& Node::input(size_t index) const {
  if (!has_input(index)) fail("input {} is missing", index);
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

std::vector<Expr> Node::extents(size_t index) const {
  const std::vector<Expr>* elements = graph.known().elements(input(index));
  if (elements == nullptr) throw UnknownValue{input(index), index};
  if (is_float(input(index).type()))
    fail("input {} must hold integers, and is {}", index, input(index).type());
  return mapped(*elements, [](const Expr& element) { return cast(DType::I64, element); });
}

std::vector<int64_t> Node::integers(size_t index) const {
  const auto numbers = static_shape(extents(index));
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
