#include "arith/simplify.h"

#include <cstring>
#include <numeric>

namespace weft {
namespace {

constexpr int kProofEffort = 6;
constexpr int64_t kMaxIndexConstant = int64_t{1} << 48;
constexpr int64_t kTypicalExtent = 128;
constexpr int64_t kTypicalBatch = 4;

Polynomial::Monomial without(Polynomial::Monomial factors, size_t index) {
  factors.erase(factors.begin() + static_cast<ptrdiff_t>(index));
  return factors;
}

}  // namespace

void Simplifier::bind(const Axis& axis) {
  const Expr extent = (*this)(axis.extent);
  if (bounds_.extent_of(axis.var) != extent && done_.contains(axis.var)) done_.clear();
  bounds_.bind({axis.var, extent});
}

Expr Simplifier::operator()(const Expr& expr) {
  if (expr.is(Op::Constant) || expr.is(Op::Symbol)) return expr;
  if (const auto found = done_.find(expr); found != done_.end()) return found->second;
  Expr result = simplify_node(expr.with_args(mapped(expr.args(), std::ref(*this))));
  done_[expr] = result;
  return result;
}

Expr Simplifier::simplify_node(const Expr& expr) {
  if (expr.op() >= Op::Eq && expr.op() <= Op::Le) return simplify_comparison(expr);
  if (expr.type() != DType::I64 || expr.is(Op::Constant)) return expr;
  if (const Range range = bounds_.range_of(expr); range.min == range.max && !expr.reads_memory()) {
    if (range.bounded()) return range.min;
  }
  switch (expr.op()) {
    case Op::Add:
    case Op::Sub:
    case Op::Mul:
    case Op::Neg: return is_index_arithmetic(expr) ? simplify_sum(Polynomial(expr)) : expr;
    case Op::Div: return divide(expr.arg(0), expr.arg(1)).quotient;
    case Op::Mod: return divide(expr.arg(0), expr.arg(1)).remainder;
    case Op::Min:
    case Op::Max: {
      const size_t lower = expr.is(Op::Min) ? 0 : 1;
      // A loop's bound stays where intervals alone could not find it again.
      const auto limit = expr.is(Op::Min) ? expr.arg(1).as_integer() : std::nullopt;
      if (limit && bounds_.range_of(expr.arg(0)).max > *limit &&
          !proves_at_most(expr.arg(1), expr.arg(0)))
        return expr;
      if (proves_at_most(expr.arg(0), expr.arg(1))) return expr.arg(lower);
      if (proves_at_most(expr.arg(1), expr.arg(0))) return expr.arg(1 - lower);
      const bool in_order = compare(expr.arg(0), expr.arg(1)) > 0;
      return in_order ? expr : expr.with_args({expr.arg(1), expr.arg(0)});
    }
    case Op::Abs: return proves_at_most(0, expr.arg(0)) ? expr.arg(0) : expr;
    case Op::CheckIndex: {
      const bool safe =
          proves_at_most(0, expr.arg(0)) && proves_at_most(expr.arg(0), expr.arg(1), 1);
      return safe ? expr.arg(0) : expr;
    }
    default: return expr;
  }
}

/// Whether overflow is ruled out, which most of the rules need.
bool Simplifier::is_index_arithmetic(const Expr& expr) {
  const Range range = bounds_.range_of(expr);
  if (expr.reads_memory() && !range.bounded()) return false;
  return range.min < kMaxIndexConstant && range.max > -kMaxIndexConstant;
}

/// Puts back together what a reshape took apart: x / d * d + x % d is x.
Expr Simplifier::simplify_sum(Polynomial sum) {
  for (const auto& [factors, coefficient] : sum.terms()) {
    for (size_t index = 0; index < factors.size() && sum.terms().size() > 1; ++index) {
      const Expr& remainder = factors[index];
      if (!remainder.is(Op::Mod)) continue;
      const Expr& x = remainder.arg(0);
      const Expr& d = remainder.arg(1);
      if (!is_index_arithmetic(x) || !is_index_arithmetic(d)) continue;
      const Polynomial scale(without(factors, index), coefficient);
      const Polynomial partner = scale * Polynomial(d) * Polynomial(divide(x, d).quotient);
      const auto present = [&](const auto& term) {
        return sum.coefficient(term.first) == term.second;
      };
      if (partner.terms().empty() || !std::ranges::all_of(partner.terms(), present)) continue;
      return simplify_sum(sum - partner + scale * (Polynomial(x) - Polynomial(remainder)));
    }
  }
  return sum.to_expr();
}

Simplifier::Division Simplifier::divide(const Expr& dividend, const Expr& divisor) {
  Division plain{dividend / divisor, dividend % divisor};
  if (divisor == 0 || !is_index_arithmetic(dividend) || !is_index_arithmetic(divisor)) return plain;

  // Take out whole multiples of the divisor.
  const Polynomial whole(dividend);
  const Polynomial by(divisor);
  if (by.terms().empty()) return plain;
  const auto& [leading, leading_coefficient] = *by.terms().begin();
  Polynomial multiples = whole.exact_quotient(leading, leading_coefficient);
  if (leading.empty() && whole.coefficient({}) % leading_coefficient != 0) {
    multiples = multiples + Polynomial({}, floor_div(whole.coefficient({}), leading_coefficient));
  }
  const Expr rest = (whole - multiples * by).to_expr();
  if (rest == 0 || (proves_at_most(0, rest) && proves_at_most(rest, divisor, 1))) {
    return {multiples.to_expr(), rest};
  }
  if (by.terms().size() > 1 || bounds_.range_of(divisor).min < 0) return plain;

  Division part{rest / divisor, rest % divisor};
  if (const auto reduced = cancel_common_factor(rest, by)) part = *reduced;
  if (rest.is(Op::Div) && bounds_.range_of(rest.arg(1)).min >= 0) {
    const Expr combined = (Polynomial(rest.arg(1)) * by).to_expr();
    if (is_index_arithmetic(combined)) part.quotient = divide(rest.arg(0), combined).quotient;
  }
  if (rest.is(Op::Mod) && bounds_.range_of(rest.arg(1)).min >= 0) {
    const Division moduli = divide(rest.arg(1), divisor);
    if (moduli.remainder == 0) {
      const Division inner = divide(rest.arg(0), divisor);
      part = {divide(inner.quotient, moduli.quotient).remainder, inner.remainder};
    }
  }
  return {(multiples + Polynomial(part.quotient)).to_expr(), part.remainder};
}

/// Cancels a common factor g: (x * g + y) / (d * g) is x / d when y is below g.
std::optional<Simplifier::Division> Simplifier::cancel_common_factor(const Expr& dividend,
                                                                     const Polynomial& by) {
  const auto& [symbols, divisor] = *by.terms().begin();
  const Polynomial whole(dividend);
  for (const auto& [factors, coefficient] : whole.terms()) {
    const int64_t common = std::gcd(coefficient, divisor);
    if (common == 1 || (common == divisor && symbols.empty())) continue;
    const Polynomial scale({}, common);
    const Polynomial x = whole.exact_quotient({}, common);
    const Polynomial y = whole - x * scale;
    const Range low = bounds_.range_of(y.to_expr());
    if (low.min < 0 || low.max >= common) continue;
    const Division reduced = divide(x.to_expr(), by.exact_quotient({}, common).to_expr());
    return Division{reduced.quotient, (Polynomial(reduced.remainder) * scale + y).to_expr()};
  }
  return std::nullopt;
}

Expr Simplifier::simplify_comparison(const Expr& expr) {
  const Expr& a = expr.arg(0);
  const Expr& b = expr.arg(1);
  if (a.type() != DType::I64) return expr;
  if (expr.is(Op::Eq) || expr.is(Op::Ne)) {
    if (a == b) return boolean(expr.is(Op::Eq));
    return proves_at_most(a, b, 1) || proves_at_most(b, a, 1) ? boolean(expr.is(Op::Ne)) : expr;
  }
  const int64_t gap = expr.is(Op::Lt) ? 1 : 0;
  if (proves_at_most(a, b, gap)) return boolean(true);
  if (proves_at_most(b, a, 1 - gap)) return boolean(false);
  if (!is_index_arithmetic(a) || !is_index_arithmetic(b)) return expr;

  // Without a common factor, the guards of neighbouring elements often turn out to be the same.
  const Polynomial room = Polynomial(b) - Polynomial(a) - Polynomial({}, gap);
  int64_t common = 0;
  for (const auto& [factors, coefficient] : room.terms())
    common = factors.empty() ? common : std::gcd(common, coefficient);
  if (common <= 1) return expr;
  std::array<Polynomial, 2> sides;
  for (const auto& [factors, coefficient] : room.terms()) {
    const int64_t reduced = floor_div(coefficient, common);
    sides[reduced > 0 ? 1 : 0] =
        sides[reduced > 0 ? 1 : 0] + Polynomial(factors, std::abs(reduced));
  }
  return le(sides[0].to_expr(), sides[1].to_expr());
}

/// Tries to show that a + gap <= b, for a gap of 0 or 1.
bool Simplifier::proves_at_most(const Expr& a, const Expr& b, int64_t gap) {
  const Range low = bounds_.range_of(a);
  const Range high = bounds_.range_of(b);
  const bool finite = low.max != INT64_MAX && high.min != INT64_MIN;
  if (finite && low.max + gap <= high.min) return true;
  if (low.min > high.max || !is_index_arithmetic(a) || !is_index_arithmetic(b)) return false;
  return proves_nonnegative(Polynomial(b) - Polynomial(a) - Polynomial({}, gap), kProofEffort);
}

bool Simplifier::proves_nonnegative(const Polynomial& sum, int effort) {
  const Expr expr = sum.to_expr();
  const Range range = bounds_.range_of(expr);
  if (range.min >= 0) return true;
  if (effort == 0 || range.max < 0) return false;

  // Put the innermost variable at its worst end, since its extent may cancel other terms.
  Expr innermost;
  for (const Expr& var : collect(expr, Op::Var)) {
    if (!innermost || compare(var, innermost) > 0) innermost = var;
  }
  const auto by_relaxing = [&] {
    const Expr lowest = innermost ? bounds_.relax(expr, innermost).min : Expr();
    return lowest && proves_nonnegative(Polynomial(lowest), effort - 1);
  };

  // A min or max is one of its operands; on the side that it bounds, either will do.
  for (const auto& [factors, coefficient] : sum.terms()) {
    if (factors.size() != 1 || !(factors[0].is(Op::Min) || factors[0].is(Op::Max))) continue;
    const Expr& choice = factors[0];
    const Polynomial scale({}, coefficient);
    const auto holds_with = [&](const Expr& operand) {
      return proves_nonnegative(sum + scale * (Polynomial(operand) - Polynomial(choice)),
                                effort - 1);
    };
    if (!std::ranges::all_of(choice.args(),
                             [&](const Expr& x) { return is_index_arithmetic(x); })) {
      continue;
    }
    const bool either_will_do = choice.is(Op::Min) == (coefficient < 0);
    if (either_will_do ? std::ranges::any_of(choice.args(), holds_with)
                       : std::ranges::all_of(choice.args(), holds_with)) {
      return true;
    }
    break;
  }
  // x / d * d lies between x - d + 1 and x. The outermost goes first, since x may cancel others.
  Expr outermost;
  int64_t times = 0;
  for (const auto& [factors, coefficient] : sum.terms()) {
    const int64_t divisor = factors.size() == 1 && factors[0].is(Op::Div)
                                ? factors[0].arg(1).as_integer().value_or(0)
                                : 0;
    if (divisor <= 0 || coefficient % divisor != 0 || !is_index_arithmetic(factors[0].arg(0)) ||
        (outermost && factors[0].node()->depth <= outermost.node()->depth))
      continue;
    outermost = factors[0];
    times = coefficient / divisor;
  }
  if (outermost) {
    const Expr& divisor = outermost.arg(1);
    const Polynomial worst(outermost.arg(0) - (times > 0 ? divisor - 1 : 0));
    if (proves_nonnegative(sum + (worst - Polynomial(outermost * divisor)) * Polynomial({}, times),
                           effort - 1))
      return true;
  }
  return by_relaxing();
}

Interval Simplifier::relax(const Expr& expr, const std::vector<Expr>& vars) {
  Interval result{(*this)(expr), (*this)(expr)};
  for (size_t index = vars.size(); index-- > 0;) {
    for (Expr Interval::* side : {&Interval::min, &Interval::max}) {
      if (result.*side) result.*side = bounds_.relax(result.*side, vars[index]).*side;
      if (result.*side) result.*side = (*this)(result.*side);
    }
  }
  return result;
}

std::optional<Simplifier::Piece> Simplifier::cover(const std::vector<Interval>& intervals,
                                                   const Expr& whole) {
  // A constant above this is a bound on some symbol, not a size that anyone wants allocated.
  constexpr int64_t kMaxConstantExtent = 1 << 20;
  Expr origin;
  for (const Interval& interval : intervals) {
    if (!interval.min || !interval.max || interval.min.reads_memory() ||
        interval.max.reads_memory())
      return std::nullopt;
    origin = origin ? (*this)(min(origin, interval.min)) : interval.min;
  }
  int64_t extent = 1;
  for (const Interval& interval : intervals)
    extent = std::max(extent, range_of(interval.max - origin + 1).max);
  if (!origin || extent >= whole.as_integer().value_or(kMaxConstantExtent)) return std::nullopt;
  return Piece{origin, extent};
}

Expr simplify(const Expr& expr) { return Simplifier()(expr); }

int64_t typical_size(const Expr& extent) {
  const Expr sized = rewrite(extent, [](const Expr& expr) {
    if (expr.is(Op::Var)) return Expr(0);
    if (!expr.is(Op::Symbol)) return expr;
    return Expr(strcasestr(expr.name().c_str(), "batch") != nullptr ? kTypicalBatch
                                                                    : kTypicalExtent);
  });
  return std::max<int64_t>(sized.as_integer().value_or(kTypicalExtent), 1);
}

}  // namespace weft
