#include "graph/ops.h"

#include "arith/simplify.h"

namespace weft::graph {

namespace {

/// The element at `i` of parts joined along `axis`, found by bisection.
Expr joined_element(std::span<const Buffer> parts, std::span<const Expr> starts, int64_t axis,
                    Indices i) {
  if (parts.size() == 1) {
    i[axis] = i[axis] - starts[0];
    return parts[0](i);
  }
  const size_t half = parts.size() / 2;
  return if_else(lt(i[axis], starts[half]), joined_element(parts.first(half), starts, axis, i),
                 joined_element(parts.subspan(half), starts.subspan(half), axis, i));
}

/// Along the middle of three axes. Each level scans within blocks, and leaves their totals to the
/// next.
Buffer scan_in_blocks(Builder& builder, Op combiner, const Buffer& x, int levels) {
  constexpr int64_t kBlock = 16;
  const Expr length = x.shape()[1];
  const Expr none = identity_of(combiner, x.type());
  const bool is_last = levels == 1 || length.as_integer().value_or(INT64_MAX) <= 2 * kBlock;
  Buffer within = builder.reduce(combiner, x.shape(), {is_last ? length : kBlock},
                                 [&](const Indices& i, const Indices& k) {
                                   const Expr at = is_last ? k[0] : i[1] / kBlock * kBlock + k[0];
                                   return if_else(le(at, i[1]), x({i[0], at, i[2]}), none);
                                 });
  if (is_last) return within;
  const Buffer totals = builder.map(
      {x.shape()[0], length / kBlock, x.shape()[2]},
      [&](const Indices& i) { return within({i[0], i[1] * kBlock + kBlock - 1, i[2]}); });
  const Buffer before = scan_in_blocks(builder, combiner, totals, levels - 1);
  return builder.map(x.shape(), [&](const Indices& i) {
    return Expr::make(
        combiner,
        {if_else(le(kBlock, i[1]), before({i[0], i[1] / kBlock - 1, i[2]}), none), within(i)});
  });
}

}  // namespace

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

Buffer add(Builder& builder, const Buffer& a, const Buffer& b) {
  return elementwise(builder, {a, b}, [](const std::vector<Expr>& e) { return e[0] + e[1]; });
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

Buffer softmax(Builder& builder, const Buffer& x, const std::vector<int64_t>& axes,
               bool logarithm) {
  using Elements = std::vector<Expr>;
  const Buffer shifted = elementwise(builder, {x, reduce_axes(builder, Op::Max, x, axes)},
                                     [](const Elements& e) { return e[0] - e[1]; });
  const Buffer weights = elementwise(builder, {shifted}, [](const Elements& e) {
    return Expr::make(Op::Exp, {min(e[0], constant(e[0].type(), 0))});
  });
  const Buffer norm =
      elementwise(builder, {reduce_axes(builder, Op::Add, weights, axes)}, [&](const Elements& e) {
        return logarithm ? Expr::make(Op::Log, e) : constant(x.type(), 1) / e[0];
      });
  return elementwise(builder, {logarithm ? shifted : weights, norm},
                     [&](const Elements& e) { return logarithm ? e[0] - e[1] : e[0] * e[1]; });
}

Buffer concatenate(Builder& builder, const std::vector<Buffer>& parts, int64_t axis) {
  Shape shape = parts.front().shape();
  std::vector<Expr> starts = {0};
  for (const Buffer& part : parts) {
    const std::string misfit = fmt::format("shapes {} and {} do not join along axis {}",
                                           parts.front().shape(), part.shape(), axis);
    if (part.rank() != shape.size()) fail("{}", misfit);
    for (int64_t other = 0; other < std::ssize(shape); ++other) {
      if (other != axis) shape[other] = unify(builder, shape[other], part.shape()[other], misfit);
    }
    starts.push_back(simplify(starts.back() + part.shape()[axis]));
  }
  shape[axis] = starts.back();
  return builder.map(shape,
                     [&](const Indices& i) { return joined_element(parts, starts, axis, i); });
}

Buffer stack(Builder& builder, const std::vector<Buffer>& parts, int64_t axis) {
  const auto with_axis = [&](const Buffer& part) {
    Shape shape = part.shape();
    if (axis > std::ssize(shape)) fail("shape {} has no place for an axis {}", shape, axis);
    shape.insert(shape.begin() + axis, 1);
    return reshape(builder, part, shape);
  };
  return concatenate(builder, mapped(parts, with_axis), axis);
}

Buffer take(Builder& builder, const Buffer& x, int64_t axis, const Expr& position) {
  Shape shape = x.shape();
  shape.erase(shape.begin() + axis);
  return builder.map(shape, [&](Indices i) {
    i.insert(i.begin() + axis, position);
    return x(i);
  });
}

Buffer slice(Builder& builder, const Buffer& x, int64_t axis, const Expr& start,
             const Expr& length) {
  Shape shape = x.shape();
  builder.assume(le(start + length, shape[axis]),
                 fmt::format("axis {} of shape {} has fewer than {} elements", axis, shape,
                             simplify(start + length)));
  shape[axis] = length;
  return builder.map(shape, [&](Indices i) {
    i[axis] = i[axis] + start;
    return x(i);
  });
}

Buffer move_axis(Builder& builder, const Buffer& x, int64_t from, int64_t to) {
  std::vector<int64_t> order;
  for (int64_t axis = 0; axis < std::ssize(x.shape()); ++axis) {
    if (axis != from) order.push_back(axis);
  }
  order.insert(order.begin() + to, from);
  return from == to ? x : transpose(builder, x, order);
}

Buffer filled(Builder& builder, const Shape& shape, const Expr& value) {
  return builder.map(shape, [&](const Indices&) { return value; });
}

Shape around_axis(const Shape& shape, int64_t axis) {
  return mapped(Shape{product({shape.begin(), shape.begin() + axis}), shape[axis],
                      product({shape.begin() + axis + 1, shape.end()})},
                simplify);
}

Buffer scan(Builder& builder, Op combiner, const Buffer& x, int64_t axis) {
  constexpr int kLevels = 4;
  return reshape(
      builder,
      scan_in_blocks(builder, combiner, reshape(builder, x, around_axis(x.shape(), axis)), kLevels),
      x.shape());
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
