#include "arith/interval.h"

namespace weft {
namespace {

bool is_infinite(int64_t bound) { return bound == INT64_MIN || bound == INT64_MAX; }

int64_t negated(int64_t bound) { return is_infinite(bound) ? ~bound : -bound; }

/// Adds two bounds of the same side, where `none` is that side's infinity.
int64_t add_bounds(int64_t a, int64_t b, int64_t none) {
  int64_t sum = 0;
  return a == none || b == none || __builtin_add_overflow(a, b, &sum) ? none : sum;
}

int64_t multiply_bounds(int64_t a, int64_t b) {
  int64_t result = 0;
  if (a == 0 || b == 0) return 0;
  if (!is_infinite(a) && !is_infinite(b) && !__builtin_mul_overflow(a, b, &result)) return result;
  return (a < 0) == (b < 0) ? INT64_MAX : INT64_MIN;
}

Range operator+(Range a, Range b) {
  return {add_bounds(a.min, b.min, INT64_MIN), add_bounds(a.max, b.max, INT64_MAX)};
}

Range operator-(Range a) { return {negated(a.max), negated(a.min)}; }

Range operator*(Range a, Range b) {
  const auto [low, high] =
      std::minmax({multiply_bounds(a.min, b.min), multiply_bounds(a.min, b.max),
                   multiply_bounds(a.max, b.min), multiply_bounds(a.max, b.max)});
  return {low, high};
}

Range operator/(Range a, Range b) {
  if (b.min < 0) return {};
  const auto divide = [](int64_t bound, int64_t divisor) {
    return is_infinite(bound) ? bound : floor_div(bound, std::max<int64_t>(divisor, 1));
  };
  return {divide(a.min, a.min < 0 ? b.min : b.max), divide(a.max, a.max < 0 ? b.max : b.min)};
}

Range range_of_type(DType type) {
  if (is_float(type) || size_of(type) == 8) return {};
  if (type == DType::Bool) return {0, 1};
  const int64_t count = int64_t{1} << size_of(type) * 8;
  return is_signed_integer(type) ? Range{-count / 2, count / 2 - 1} : Range{0, count - 1};
}

Expr both(Op op, const Expr& a, const Expr& b) { return a && b ? Expr::make(op, {a, b}) : Expr(); }

/// As `both`, for the side of a min or max that either operand bounds by itself.
Expr either(Op op, const Expr& a, const Expr& b) {
  if (a && b) return Expr::make(op, {a, b});
  return a ? a : b;
}

}  // namespace

void Bounds::bind(const Axis& axis) {
  const Expr previous = std::exchange(extents_[axis.var], axis.extent);
  if (previous && previous != axis.extent) ranges_.clear();
  ranges_.erase(axis.var);
}

Expr Bounds::extent_of(const Expr& var) const {
  const auto found = extents_.find(var);
  return found == extents_.end() ? Expr() : found->second;
}

Range Bounds::range_of(const Expr& expr) {
  if (expr.type() != DType::I64) return range_of_type(expr.type());
  if (const auto value = expr.as_integer()) return {*value, *value};
  if (const auto found = ranges_.find(expr); found != ranges_.end()) return found->second;
  Range range = compute_range(expr);
  // Shapes and indices never overflow, but arithmetic on a tensor's elements may wrap around.
  const bool may_wrap = expr.reads_memory() && expr.op() >= Op::Add && expr.op() <= Op::Mul;
  if (may_wrap && !range.bounded()) range = {};
  return ranges_[expr] = range;
}

Range Bounds::compute_range(const Expr& expr) {
  if (expr.is(Op::Symbol)) return {0, kMaxExtent};
  if (expr.is(Op::Var)) {
    const Expr extent = extent_of(expr);
    return extent ? Range{0, std::max<int64_t>((range_of(extent) + Range{-1, -1}).max, 0)}
                  : Range{};
  }
  if (expr.is(Op::Load)) return {};
  const Range a = range_of(expr.arg(expr.args().size() == 3 ? 1 : 0));
  const Range b = range_of(expr.args().back());
  switch (expr.op()) {
    case Op::Cast: return a;
    case Op::Neg: return a.bounded() ? -a : Range{};
    case Op::Add: return a + b;
    case Op::Sub: return a + -b;
    case Op::Mul: return a * b;
    case Op::Div: return a / b;
    case Op::Mod:
      if (b.min < 0) return {};
      return {0, std::clamp<int64_t>((b + Range{-1, -1}).max, 0, a.min >= 0 ? a.max : INT64_MAX)};
    case Op::Min: return {std::min(a.min, b.min), std::min(a.max, b.max)};
    case Op::Max: return {std::max(a.min, b.min), std::max(a.max, b.max)};
    case Op::Select:
    case Op::If: return {std::min(a.min, b.min), std::max(a.max, b.max)};
    case Op::CheckIndex: return {0, std::clamp<int64_t>(b.max, 1, kMaxExtent) - 1};
    default: return {};
  }
}

Interval Bounds::relax(const Expr& expr, const Expr& var) {
  if (!uses(expr, var)) return {expr, expr};
  if (expr == var) return extent_of(var) ? Interval{0, extent_of(var) - 1} : Interval{};

  const auto operand = [&](size_t index) { return relax(expr.arg(index), var); };
  // Multiplying or dividing by something fixed keeps the order if it is not negative.
  const auto scaled = [&](size_t varying, const Expr& factor) -> std::optional<Interval> {
    const Range sign = range_of(factor);
    if (uses(factor, var) || (sign.min < 0 && sign.max > 0)) return std::nullopt;
    Interval a = operand(varying);
    if (sign.min < 0) std::swap(a.min, a.max);
    return Interval{both(expr.op(), a.min, factor), both(expr.op(), a.max, factor)};
  };
  switch (expr.op()) {
    case Op::Add:
    case Op::Sub:
    case Op::Min:
    case Op::Max: {
      const Interval a = operand(0);
      Interval b = operand(1);
      if (expr.is(Op::Sub)) std::swap(b.min, b.max);
      return {(expr.is(Op::Max) ? either : both)(expr.op(), a.min, b.min),
              (expr.is(Op::Min) ? either : both)(expr.op(), a.max, b.max)};
    }
    case Op::Mul:
      if (const auto result = scaled(1, expr.arg(0))) return *result;
      [[fallthrough]];
    case Op::Div:
      if (const auto result = scaled(0, expr.arg(1))) return *result;
      break;
    case Op::Mod:
    case Op::CheckIndex:
      if (!uses(expr.arg(1), var) && range_of(expr.arg(1)).min >= 0) return {0, expr.arg(1) - 1};
      break;
    case Op::Select:
    case Op::If: {
      const Interval a = operand(1);
      const Interval b = operand(2);
      return {both(Op::Min, a.min, b.min), both(Op::Max, a.max, b.max)};
    }
    default: break;
  }
  const Range range = range_of(expr);
  // No real index reaches a bound this large, and scaling one could overflow.
  const auto if_moderate = [](int64_t bound) {
    return bound < -kMaxExtent || bound > kMaxExtent ? Expr() : bound;
  };
  return {if_moderate(range.min), if_moderate(range.max)};
}

}  // namespace weft
