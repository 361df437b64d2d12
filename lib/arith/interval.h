/// Interval analysis of i64 expressions. Every answer is sound: in doubt, a side is unbounded.
#pragma once

#include "arith/visit.h"

namespace weft {

/// Constant bounds, both inclusive. The limits of int64_t stand for no bound.
struct Range {
  int64_t min = INT64_MIN;
  int64_t max = INT64_MAX;
  bool bounded() const { return min != INT64_MIN && max != INT64_MAX; }
};

/// Symbolic bounds, both inclusive. A null side is unbounded.
struct Interval {
  Expr min;
  Expr max;
};

/// Knows the extents of the variables in scope, and bounds expressions over them.
class Bounds {
 public:
  /// Declares that 0 <= axis.var < axis.extent.
  void bind(const Axis& axis);
  /// The extent that `var` was bound with, or null.
  Expr extent_of(const Expr& var) const;

  Range range_of(const Expr& expr);

  /// The values that `expr` takes as `var` runs over its extent and all else stands still.
  ///
  ///   relax(o * 8 + i, i)   =>   [o * 8, o * 8 + 7]   where i < 8
  Interval relax(const Expr& expr, const Expr& var);

 private:
  Range compute_range(const Expr& expr);

  ExprMap extents_;
  std::unordered_map<Expr, Range> ranges_;
};

}  // namespace weft
