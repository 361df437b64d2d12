/// Operators that put elements in patterns.
#include "onnx/node.h"

namespace weft::onnx_import {
namespace {

int64_t block_size(Node& node) {
  const int64_t size = node.attribute<int64_t>("blocksize");
  if (size < 1 || size > 1 << 15) fail("'blocksize' cannot be {}", size);
  return size;
}

Outputs import_depth_to_space(Node& node) {
  const Buffer& x = node.input(0, 4);
  const Shape& shape = x.shape();
  const int64_t size = block_size(node);
  const bool depth_first = node.choice("mode", {"DCR", "CRD"}) == "DCR";
  const Expr channels = shape[1] / (size * size);
  node.graph.assume(eq(shape[1] % (size * size), 0),
                    fmt::format("{} channels do not fill blocks of {}", shape[1], size));
  return node.graph.map(
      {shape[0], channels, shape[2] * size, shape[3] * size}, [&](const Indices& i) {
        const Expr within = i[2] % size * size + i[3] % size;
        return x({i[0], depth_first ? within * channels + i[1] : i[1] * (size * size) + within,
                  i[2] / size, i[3] / size});
      });
}

Outputs import_space_to_depth(Node& node) {
  const Buffer& x = node.input(0, 4);
  const Shape& shape = x.shape();
  const int64_t size = block_size(node);
  node.graph.assume(eq(shape[2] % size, 0) & eq(shape[3] % size, 0),
                    fmt::format("shape {} does not divide into blocks of {}", shape, size));
  return node.graph.map({shape[0], shape[1] * (size * size), shape[2] / size, shape[3] / size},
                        [&](const Indices& i) {
                          const Indices at = unflatten_index(i[1], {size, size, shape[1]});
                          return x({i[0], at[2], i[2] * size + at[0], i[3] * size + at[1]});
                        });
}

Outputs import_one_hot(Node& node) {
  const Buffer& indices = node.input(0);
  const Buffer values = node.input(2, Shape{2});
  node.scalar(1);
  const Expr depth = is_float(node.input(1).type())
                         ? cast(DType::I64, constant(DType::F64, node.reals(1).front()))
                         : node.extent(1);
  const int64_t axis = normalize_axis(node.integer("axis", -1), indices.rank() + 1);
  Shape shape = indices.shape();
  shape.insert(shape.begin() + axis, depth);
  return node.graph.map(shape, [&](Indices i) {
    const Expr position = i[axis];
    i.erase(i.begin() + axis);
    const Expr index = cast(DType::I64, graph::widened(indices(i)));
    return select(eq(index, position) | (boolean(node.opset >= 11) & eq(index, position - depth)),
                  values({1}), values({0}));
  });
}

Outputs import_eye_like(Node& node) {
  const Buffer& x = node.input(0, 2);
  const DType type = node.has("dtype") ? dtype_from_onnx(node.integer("dtype", 0)) : x.type();
  const int64_t diagonal = std::clamp(node.integer("k", 0), -kMaxExtent, kMaxExtent);
  return node.graph.map(x.shape(),
                        [&](const Indices& i) { return cast(type, eq(i[1] - i[0], diagonal)); });
}

Outputs import_reverse_sequence(Node& node) {
  const Buffer& x = node.input(0);
  const int64_t batch = normalize_axis(node.integer("batch_axis", 1), x.rank());
  const int64_t time = normalize_axis(node.integer("time_axis", 0), x.rank());
  const Buffer lengths = node.input(1, Shape{x.shape()[batch]});
  return node.graph.map(x.shape(), [&](Indices i) {
    const Expr length =
        Expr::make(Op::CheckIndex, {cast(DType::I64, lengths({i[batch]})), x.shape()[time] + 1});
    i[time] = select(lt(i[time], length), length - 1 - i[time], i[time]);
    return x(i);
  });
}

Outputs import_tensor_scatter(Node& node) {
  const Buffer& cache = node.input(0);
  const int64_t axis = normalize_axis(node.integer("axis", -2), cache.rank());
  Shape shape = cache.shape();
  const Expr capacity = std::exchange(shape[axis], node.input(1, cache.rank()).shape()[axis]);
  const Buffer update = node.input(1, shape);
  const bool wraps = node.choice("mode", {"linear", "circular"}) == "circular";
  node.graph.assume(le(shape[axis], capacity), "the update is longer than the cache");
  if (node.has_input(2)) node.input(2, Shape{shape[0]});
  return node.graph.map(cache.shape(), [&](const Indices& i) {
    const Expr given = node.has_input(2) ? node.input(2)({i[0]}) : 0;
    Indices at = i;
    at[axis] = wraps ? (i[axis] - given % capacity) % capacity
                     : i[axis] - Expr::make(Op::CheckIndex, {given, capacity - shape[axis] + 1});
    return if_else(le(0, at[axis]) & lt(at[axis], shape[axis]), update(at), cache(i));
  });
}

}  // namespace

void add_rearranging_operators(OperatorTable& table) {
  table["DepthToSpace"] = import_depth_to_space;
  table["SpaceToDepth"] = import_space_to_depth;
  table["OneHot"] = import_one_hot;
  table["EyeLike"] = import_eye_like;
  table["ReverseSequence"] = import_reverse_sequence;
  table["TensorScatter"] = import_tensor_scatter;
}

}  // namespace weft::onnx_import
