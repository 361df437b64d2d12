#pragma once

#include "arith/interval.h"
#include "arith/polynomial.h"

namespace weft {

/// Simplifies index arithmetic and proves facts about it, given the extents of its variables.
/// Float arithmetic is left as it is written.
///
///   (o * 8 + i) / 8         =>   o      where i < 8
///   x / n * n + x % n       =>   x
///   min(i, n - 1)           =>   i      where i < n
class Simplifier {
 public:
  Simplifier() = default;
  explicit Simplifier(const std::vector<Axis>& axes) {
    for (const Axis& axis : axes) bind(axis);
  }

  /// Declares that 0 <= axis.var < axis.extent.
  void bind(const Axis& axis);

  Expr operator()(const Expr& expr);

  /// False means only that no proof was found.
  bool proves(const Expr& condition) { return (*this)(condition) == boolean(true); }
  Range range_of(const Expr& expr) { return bounds_.range_of((*this)(expr)); }

  /// The values that `expr` takes as `vars`, outermost first, run over their extents.
  Interval relax(const Expr& expr, const std::vector<Expr>& vars);

  struct Piece {
    Expr origin;
    Expr extent;
  };
  /// A piece of constant extent that covers all the intervals, if one is shorter than `whole`.
  std::optional<Piece> cover(const std::vector<Interval>& intervals, const Expr& whole);

 private:
  struct Division {
    Expr quotient;
    Expr remainder;
  };

  Expr simplify_node(const Expr& expr);
  Expr simplify_sum(Polynomial sum);
  Division divide(const Expr& dividend, const Expr& divisor);
  std::optional<Division> cancel_common_factor(const Expr& dividend, const Polynomial& by);
  Expr simplify_comparison(const Expr& expr);
  bool proves_at_most(const Expr& a, const Expr& b, int64_t gap = 0);
  bool proves_nonnegative(const Polynomial& sum, int effort);
  bool is_index_arithmetic(const Expr& expr);

  Bounds bounds_;
  ExprMap done_;
};

/// Simplifies with no variable in scope.
Expr simplify(const Expr& expr);

/// A stand-in for an extent, for choices that affect speed only: symbols count as a typical size.
int64_t typical_size(const Expr& extent);
inline int64_t typical_count(const std::vector<Axis>& axes) {
  return typical_size(product(extents_of(axes)));
}
inline int64_t typical_bytes(const Buffer& tensor) {
  return typical_size(product(tensor.shape()) * size_of(tensor.type()));
}

}  // namespace weft
