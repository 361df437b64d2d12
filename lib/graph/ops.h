/// Common tensor operations, as compositions of the primitives.
#pragma once

#include "graph/builder.h"

namespace weft::graph {

/// Arithmetic on 16-bit floats happens in float32.
DType arithmetic_type(DType type);
inline Expr widened(const Expr& x) { return cast(arithmetic_type(x.type()), x); }

/// The extent that two must share. If they are not plainly equal, that is checked at run time.
Expr unify(Builder& builder, const Expr& a, const Expr& b, const std::string& reason);

/// NumPy's broadcasting. A symbolic extent is taken not to be a 1 that stretches.
Shape broadcast_shape(Builder& builder, const std::vector<Shape>& shapes);
Indices broadcast_indices(const Shape& operand, const Indices& result);

/// Applies `function` to broadcast elements. It sees and returns widened floats.
Buffer elementwise(Builder& builder, const std::vector<Buffer>& operands,
                   const std::function<Expr(const std::vector<Expr>&)>& function);
Buffer add(Builder& builder, const Buffer& a, const Buffer& b);
Buffer convert(Builder& builder, const Buffer& x, DType type);

Buffer reshape(Builder& builder, const Buffer& x, const Shape& shape);
Buffer transpose(Builder& builder, const Buffer& x, const std::vector<int64_t>& permutation);
/// Surrounds `x` with `fill`. Negative amounts crop.
Buffer pad(Builder& builder, const Buffer& x, const Shape& before, const Shape& after,
           const Expr& fill);

/// Combines term(element) along the given axes, which stay with extent 1.
Buffer reduce_axes(Builder& builder, Op combiner, const Buffer& x, const std::vector<int64_t>& axes,
                   const std::function<Expr(const Expr&)>& term = widened);
/// The mean of term(element), in the same way.
Buffer mean(Builder& builder, const Buffer& x, const std::vector<int64_t>& axes,
            const std::function<Expr(const Expr&)>& term = widened);

Buffer softmax(Builder& builder, const Buffer& x, const std::vector<int64_t>& axes,
               bool logarithm = false);

Buffer concatenate(Builder& builder, const std::vector<Buffer>& parts, int64_t axis);
/// Joins tensors of one shape along a new axis.
Buffer stack(Builder& builder, const std::vector<Buffer>& parts, int64_t axis);
/// The part of `x` at one position along an axis, without that axis.
Buffer take(Builder& builder, const Buffer& x, int64_t axis, const Expr& position);
Buffer slice(Builder& builder, const Buffer& x, int64_t axis, const Expr& start,
             const Expr& length);
Buffer move_axis(Builder& builder, const Buffer& x, int64_t from, int64_t to);
Buffer filled(Builder& builder, const Shape& shape, const Expr& value);
/// The shape as three axes: those before `axis`, itself, and those after it.
Shape around_axis(const Shape& shape, int64_t axis);
/// Combines each element with those before it along an axis.
Buffer scan(Builder& builder, Op combiner, const Buffer& x, int64_t axis);

/// NumPy's matmul.
Buffer matmul(Builder& builder, const Buffer& a, const Buffer& b);

}  // namespace weft::graph
