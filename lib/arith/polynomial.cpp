#include "arith/polynomial.h"

#include "arith/visit.h"

namespace weft {
namespace {

// Past these, a product stays opaque, so that repeated squaring cannot explode.
constexpr size_t kMaxTerms = 64;
constexpr size_t kMaxDegree = 12;

bool precedes(const Expr& a, const Expr& b) { return compare(a, b) < 0; }

size_t degree(const Polynomial& polynomial) {
  size_t result = 0;
  for (const auto& [factors, coefficient] : polynomial.terms()) {
    result = std::max(result, factors.size());
  }
  return result;
}

}  // namespace

bool Polynomial::Order::operator()(const Monomial& a, const Monomial& b) const {
  if (a.empty() || b.empty()) return b.empty() && !a.empty();
  // By last factor first, which sorts an index by its variables whatever symbols scale them.
  return std::lexicographical_compare(a.rbegin(), a.rend(), b.rbegin(), b.rend(), precedes);
}

Polynomial::Polynomial(Monomial factors, int64_t coefficient) {
  if (coefficient != 0) terms_.emplace(std::move(factors), coefficient);
}

Polynomial::Polynomial(const Expr& expr) {
  switch (expr.op()) {
    case Op::Constant: add({}, expr.value().integer()); return;
    case Op::Neg: *this = Polynomial() - Polynomial(expr.arg(0)); return;
    case Op::Add:
    case Op::Sub: {
      *this = Polynomial(expr.arg(0));
      const Polynomial other(expr.arg(1));
      for (const auto& [factors, coefficient] : other.terms_) {
        add(factors, expr.is(Op::Add) ? coefficient : 0 - static_cast<uint64_t>(coefficient));
      }
      return;
    }
    case Op::Mul: {
      const Polynomial a(expr.arg(0));
      const Polynomial b(expr.arg(1));
      if (a.terms_.size() * b.terms_.size() > kMaxTerms || degree(a) + degree(b) > kMaxDegree)
        break;
      *this = a * b;
      return;
    }
    default: break;
  }
  add({expr}, 1);
}

void Polynomial::add(const Monomial& factors, uint64_t coefficient) {
  const auto term = terms_.try_emplace(factors, 0).first;
  term->second = static_cast<int64_t>(term->second + coefficient);
  if (term->second == 0) terms_.erase(term);
}

Expr Polynomial::to_expr() const {
  Expr sum;
  for (const auto& [factors, coefficient] : terms_) {
    if (coefficient > 0 || coefficient == INT64_MIN) {
      const Expr term = product(factors) * coefficient;
      sum = sum ? sum + term : term;
    }
  }
  for (const auto& [factors, coefficient] : terms_) {
    if (coefficient < 0 && coefficient != INT64_MIN) {
      sum = (sum ? sum : Expr(0)) - product(factors) * -coefficient;
    }
  }
  return sum ? sum : Expr(0);
}

int64_t Polynomial::coefficient(const Monomial& factors) const {
  const auto term = terms_.find(factors);
  return term == terms_.end() ? 0 : term->second;
}

Polynomial Polynomial::operator+(const Polynomial& other) const {
  Polynomial sum = *this;
  for (const auto& [factors, coefficient] : other.terms_) sum.add(factors, coefficient);
  return sum;
}

Polynomial Polynomial::operator-(const Polynomial& other) const {
  return *this + other * Polynomial({}, -1);
}

Polynomial Polynomial::operator*(const Polynomial& other) const {
  Polynomial result;
  for (const auto& [left, left_coefficient] : terms_) {
    for (const auto& [right, right_coefficient] : other.terms_) {
      Monomial factors;
      std::ranges::merge(left, right, std::back_inserter(factors), precedes);
      result.add(factors, static_cast<uint64_t>(left_coefficient) * right_coefficient);
    }
  }
  return result;
}

Polynomial Polynomial::exact_quotient(const Monomial& factors, int64_t coefficient) const {
  Polynomial quotient;
  for (const auto& [own, own_coefficient] : terms_) {
    if (floor_mod(own_coefficient, coefficient) != 0) continue;
    if (!std::ranges::includes(own, factors, precedes)) continue;
    Monomial rest;
    std::ranges::set_difference(own, factors, std::back_inserter(rest), precedes);
    quotient.add(rest, floor_div(own_coefficient, coefficient));
  }
  return quotient;
}

std::optional<Expr> linear_coefficient(const Expr& expr, const Expr& var) {
  const Polynomial whole(expr);
  const Polynomial coefficient = whole.exact_quotient({var}, 1);
  Expr result = coefficient.to_expr();
  if (uses(result, var) || uses((whole - coefficient * Polynomial(var)).to_expr(), var)) {
    return std::nullopt;
  }
  return result;
}

}  // namespace weft
