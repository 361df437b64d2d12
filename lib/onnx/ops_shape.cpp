/// Operators that make tensors from nothing, or give them another shape.
#include <cmath>

#include "arith/simplify.h"
#include "onnx/node.h"

namespace weft::onnx_import {
namespace {

template <class Number>
Buffer constant_from(Node& node, DType type, const std::vector<Number>& numbers, bool is_scalar) {
  const auto elements = mapped(numbers, [&](Number number) {
    return std::is_integral_v<Number> ? Scalar::of_integer(type, static_cast<int64_t>(number))
                                      : Scalar::of_real(type, static_cast<double>(number));
  });
  return node.graph.constant(
      type, is_scalar ? std::vector<int64_t>() : std::vector<int64_t>{std::ssize(numbers)},
      graph::constant_of(elements).bytes);
}

Outputs import_constant(Node& node) {
  if (node.has("value_int"))
    return constant_from(node, DType::I64, std::vector{node.integer("value_int", 0)}, true);
  if (node.has("value_float"))
    return constant_from(node, DType::F32, std::vector{node.real("value_float", 0)}, true);
  if (node.has("value_ints"))
    return constant_from(node, DType::I64, node.integer_list("value_ints", {}), false);
  if (node.has("value_floats")) {
    return constant_from(node, DType::F32, node.attribute<std::vector<double>>("value_floats"),
                         false);
  }
  if (!node.has("value")) fail("sparse and string constants are not supported");
  const auto& value = node.attribute<Array>("value");
  return node.graph.constant(value.type, value.shape, value.data);
}

Outputs import_constant_of_shape(Node& node) {
  Expr value = constant(DType::F32, 0);
  if (node.has("value")) {
    if (node.attribute<Array>("value").size() != 1)
      fail("the attribute 'value' must have one element");
    value = node.attribute<Array>("value")[0];
  }
  return node.graph.map(node.extents(0), [&](const Indices&) { return value; });
}

Outputs import_range(Node& node) {
  std::vector<Expr> bounds;
  for (size_t index = 0; index < 3; ++index) {
    bounds.push_back(node.scalar(index));
    const Expr& bound = bounds.back();
    if (!bound.is(Op::Constant) &&
        (index == 2 || (bound.reads_memory() && !node.scope.depends_on_data(node.input(index))))) {
      throw UnknownValue{node.input(index), index};
    }
  }
  const DType type = bounds[0].type();
  if (bounds[2].value().real() == 0) fail("the step is zero");
  const DType exact = is_float(type) ? DType::F64 : DType::I64;
  const Expr start = cast(exact, bounds[0]);
  const Expr step = cast(exact, bounds[2]);
  const Expr span = cast(exact, bounds[1]) - start;
  const Expr count =
      is_float(type) ? cast(DType::I64, Expr::make(Op::Ceil, {span / step})) : -(-span / step);
  // The shape program has no floats, so such a count is measured from a tensor.
  const bool needs_floats = is_float(type) && !count.as_integer();
  const Expr length = node.graph.measure(
      needs_floats ? graph::filled(node.graph, {}, max(count, 0))({}) : max(count, 0));
  return node.graph.map(
      {length}, [&](const Indices& i) { return cast(type, start + cast(exact, i[0]) * step); });
}

Outputs import_shape(Node& node) {
  const Shape& shape = node.input(0).shape();
  const int64_t rank = std::ssize(shape);
  const auto position = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = position(node.integer("start", 0));
  const Shape part(shape.begin() + start,
                   shape.begin() + std::max(start, position(node.integer("end", rank))));
  return node.graph.from_elements(DType::I64, {part.size()}, part);
}

Outputs import_reshape(Node& node) {
  const Buffer& x = node.input(0);
  Shape shape = node.extents(1);
  const bool zero_copies = node.integer("allowzero", 0) == 0;
  for (size_t axis = 0; axis < shape.size() && zero_copies; ++axis) {
    if (shape[axis] == 0) {
      if (axis >= x.rank())
        fail("shape {} copies axis {}, which shape {} lacks", shape, axis, x.shape());
      shape[axis] = x.shape()[axis];
    } else if (axis < x.rank() && shape[axis] != x.shape()[axis] && !shape[axis].as_integer()) {
      node.graph.assume(ne(shape[axis], 0) | eq(x.shape()[axis], 0),
                        fmt::format("the extent {} must not be zero", shape[axis]));
    }
  }
  if (std::ranges::count(shape, Expr(-1)) > 1) fail("shape {} has more than one -1", shape);
  if (const auto open = std::ranges::find(shape, Expr(-1)); open != shape.end()) {
    *open = 1;
    *open = simplify(product(x.shape()) / product(shape));
  }
  return graph::reshape(node.graph, x, shape);
}

Outputs import_flatten(Node& node) {
  const Shape& shape = node.input(0).shape();
  const int64_t axis = node.integer("axis", 1);
  const auto middle =
      shape.begin() + (axis == std::ssize(shape) ? axis : normalize_axis(axis, shape.size()));
  return graph::reshape(node.graph, node.input(0),
                        {product({shape.begin(), middle}), product({middle, shape.end()})});
}

Outputs import_squeeze(Node& node) {
  const Buffer& x = node.input(0);
  const auto axes = node.axes(1, 13, x.rank());
  std::vector<int64_t> kept;
  for (int64_t axis : axis_range(0, x.rank())) {
    const Expr& extent = x.shape()[axis];
    if (axes ? contains(*axes, axis) : extent == 1) {
      node.graph.assume(eq(extent, 1),
                        fmt::format("axis {} of shape {} is not 1", axis, x.shape()));
      continue;
    }
    if (!axes)
      node.graph.assume(ne(extent, 1), fmt::format("the rank would change where {} is 1", extent));
    kept.push_back(axis);
  }
  return node.graph.map(mapped(kept, [&](int64_t axis) { return x.shape()[axis]; }),
                        [&](const Indices& i) {
                          Indices at(x.rank(), 0);
                          for (size_t axis = 0; axis < kept.size(); ++axis)
                            at[kept[axis]] = i[axis];
                          return x(at);
                        });
}

Outputs import_unsqueeze(Node& node) {
  const Buffer& x = node.input(0);
  const size_t added = node.list("axes", 1, 13).value_or(Shape()).size();
  auto axes = node.axes(1, 13, x.rank() + added);
  if (!axes) fail("the axes are missing");
  std::ranges::sort(*axes);
  Shape shape = x.shape();
  for (int64_t axis : *axes) shape.insert(shape.begin() + axis, 1);
  return node.graph.map(shape, [&](Indices i) {
    for (size_t index = axes->size(); index-- > 0;) i.erase(i.begin() + (*axes)[index]);
    return x(i);
  });
}

Outputs import_transpose(Node& node) {
  std::vector<int64_t> reversed = axis_range(0, node.input(0).rank());
  std::ranges::reverse(reversed);
  return graph::transpose(node.graph, node.input(0), node.integer_list("perm", reversed));
}

Outputs import_expand(Node& node) {
  const Buffer& x = node.input(0);
  return node.graph.map(
      graph::broadcast_shape(node.graph, {x.shape(), node.extents(1)}),
      [&](const Indices& i) { return x(graph::broadcast_indices(x.shape(), i)); });
}

Outputs import_tile(Node& node) {
  const Buffer& x = node.input(0);
  Shape shape = node.extents(1);
  if (shape.size() != x.rank()) fail("{} repeats were given for shape {}", shape.size(), x.shape());
  for (size_t axis = 0; axis < x.rank(); ++axis) shape[axis] = shape[axis] * x.shape()[axis];
  return node.graph.map(shape, [&](Indices i) {
    for (size_t axis = 0; axis < x.rank(); ++axis) i[axis] = i[axis] % x.shape()[axis];
    return x(i);
  });
}

}  // namespace

void add_shape_operators(OperatorTable& table) {
  table["Constant"] = import_constant;
  table["ConstantOfShape"] = import_constant_of_shape;
  table["Range"] = import_range;
  table["Shape"] = import_shape;
  table["Size"] = [](Node& node) {
    return node.graph.from_elements(DType::I64, {}, {product(node.input(0).shape())});
  };
  table["Reshape"] = import_reshape;
  table["Flatten"] = import_flatten;
  table["Squeeze"] = import_squeeze;
  table["Unsqueeze"] = import_unsqueeze;
  table["Transpose"] = import_transpose;
  table["Expand"] = import_expand;
  table["Tile"] = import_tile;
}

}  // namespace weft::onnx_import
