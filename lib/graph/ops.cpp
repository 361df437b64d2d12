#include "graph/ops.h"

#include "arith/simplify.h"

namespace weft::graph {

DType arithmetic_type(DType type) {
  return type == DType::F16 || type == DType::BF16 ? DType::F32 : type;
}

Expr unify(Builder& builder, const Expr& a, const Expr& b, const std::string& reason) {
  builder.assume(eq(a, b), reason);
  const auto complexity = [](const Expr& extent) {
    return extent.as_integer() ? 0 : node_count(extent);
  };
  return complexity(b) < complexity(a) ? b : a;
}

Shape broadcast_shape(Builder& builder, const std::vector<Shape>& shapes) {
  Shape result;
  for (const Shape& shape : shapes) {
    if (shape.size() > result.size())
      result.insert(result.begin(), shape.size() - result.size(), 1);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      Expr& extent = result[result.size() - shape.size() + axis];
      if (extent == 1) extent = shape[axis];
      if (shape[axis] == 1 || shape[axis] == extent) continue;
      extent = unify(builder, extent, shape[axis],
                     fmt::format("shapes {} do not broadcast", fmt::join(shapes, " and ")));
    }
  }
  return result;
}

Indices broadcast_indices(const Shape& operand, const Indices& result) {
  Indices indices(result.end() - std::ssize(operand), result.end());
  for (size_t axis = 0; axis < operand.size(); ++axis) {
    if (operand[axis] == 1) indices[axis] = 0;
  }
  return indices;
}

Buffer elementwise(Builder& builder, const std::vector<Buffer>& operands,
                   const std::function<Expr(const std::vector<Expr>&)>& function) {
  const Shape shape = broadcast_shape(builder, mapped(operands, &Buffer::shape));
  return builder.map(shape, [&](const Indices& i) {
    const Expr value = function(mapped(operands, [&](const Buffer& operand) {
      return widened(operand(broadcast_indices(operand.shape(), i)));
    }));
    const auto narrowed = std::ranges::find_if(operands, [&](const Buffer& operand) {
      return arithmetic_type(operand.type()) == value.type();
    });
    return narrowed == operands.end() ? value : cast(narrowed->type(), value);
  });
}

Buffer convert(Builder& builder, const Buffer& x, DType type) {
  if (x.type() == type) return x;
  return builder.map(x.shape(), [&](const Indices& i) { return cast(type, x(i)); });
}

Buffer reshape(Builder& builder, const Buffer& x, const Shape& shape) {
  if (shape == x.shape()) return x;
  builder.assume(eq(product(x.shape()), product(shape)),
                 fmt::format("shape {} cannot become {}", x.shape(), shape));
  return builder.map(shape, [&](const Indices& i) {
    // Leading axes that stay as they are keep out of the index arithmetic.
    const auto [own, other] = std::ranges::mismatch(shape, x.shape());
    const auto rest = i.begin() + (own - shape.begin());
    const Expr offset = flatten_index({rest, i.end()}, {own, shape.end()});
    return x(concatenated({i.begin(), rest}, unflatten_index(offset, {other, x.shape().end()})));
  });
}

Buffer transpose(Builder& builder, const Buffer& x, const std::vector<int64_t>& permutation) {
  Indices inverse(x.rank());
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (permutation.size() != x.rank() || !contains(permutation, static_cast<int64_t>(axis))) {
      fail("{} is not a permutation of the axes of shape {}", permutation, x.shape());
    }
  }
  const Shape shape = mapped(permutation, [&](int64_t axis) { return x.shape()[axis]; });
  return builder.map(shape, [&](const Indices& i) {
    for (size_t axis = 0; axis < x.rank(); ++axis) inverse[permutation[axis]] = i[axis];
    return x(inverse);
  });
}

Buffer pad(Builder& builder, const Buffer& x, const Shape& before, const Shape& after,
           const Expr& fill) {
  const Shape none(x.rank(), 0);
  if (mapped(before, simplify) == none && mapped(after, simplify) == none) return x;
  Shape shape = x.shape();
  for (size_t axis = 0; axis < x.rank(); ++axis)
    shape[axis] = before[axis] + shape[axis] + after[axis];
  return builder.map(shape, [&](Indices i) {
    Expr inside = boolean(true);
    for (size_t axis = 0; axis < x.rank(); ++axis) {
      i[axis] = i[axis] - before[axis];
      inside = inside & le(0, i[axis]) & lt(i[axis], x.shape()[axis]);
    }
    return if_else(inside, x(i), fill);
  });
}

Buffer reduce_axes(Builder& builder, Op combiner, const Buffer& x, const std::vector<int64_t>& axes,
                   const std::function<Expr(const Expr&)>& term) {
  Shape shape = x.shape();
  const Shape over = mapped(axes, [&](int64_t axis) { return std::exchange(shape[axis], 1); });
  return builder.reduce(combiner, shape, over, [&](Indices i, const Indices& k) {
    for (size_t index = 0; index < axes.size(); ++index) i[axes[index]] = k[index];
    return term(x(i));
  });
}

Buffer mean(Builder& builder, const Buffer& x, const std::vector<int64_t>& axes,
            const std::function<Expr(const Expr&)>& term) {
  const Buffer sum = reduce_axes(builder, Op::Add, x, axes, term);
  const Expr count = product(mapped(axes, [&](int64_t axis) { return x.shape()[axis]; }));
  return builder.map(sum.shape(), [&](const Indices& i) {
    return truncating_div(sum(i), cast(sum.type(), count));
  });
}

Buffer matmul(Builder& builder, const Buffer& a, const Buffer& b) {
  if (a.rank() == 0 || b.rank() == 0) fail("a scalar is not a matrix");
  if (a.type() != b.type())
    fail("the operands are {} and {}, and must be alike", a.type(), b.type());
  const Buffer left = convert(builder, a, arithmetic_type(a.type()));
  const Buffer right = convert(builder, b, arithmetic_type(b.type()));
  const int64_t has_rows = a.rank() > 1 ? 1 : 0;
  const int64_t has_columns = b.rank() > 1 ? 1 : 0;
  const Shape left_batch(a.shape().begin(), a.shape().end() - 1 - has_rows);
  const Shape right_batch(b.shape().begin(), b.shape().end() - 1 - has_columns);
  const Expr depth = unify(builder, a.shape().back(), b.shape()[right_batch.size()],
                           fmt::format("shapes {} and {} do not multiply", a.shape(), b.shape()));

  Shape shape = broadcast_shape(builder, {left_batch, right_batch});
  const auto batch_rank = std::ssize(shape);
  if (has_rows != 0) shape.push_back(a.shape()[left_batch.size()]);
  if (has_columns != 0) shape.push_back(b.shape().back());
  const Buffer sums = builder.contract(shape, {depth}, [&](const Indices& i, const Indices& k) {
    const Indices batch(i.begin(), i.begin() + batch_rank);
    Indices at_left = broadcast_indices(left_batch, batch);
    Indices at_right = concatenated(broadcast_indices(right_batch, batch), k);
    if (has_rows != 0) at_left.push_back(i[batch_rank]);
    if (has_columns != 0) at_right.push_back(i.back());
    return left(concatenated(at_left, k)) * right(at_right);
  });
  return convert(builder, sums, a.type());
}

}  // namespace weft::graph
