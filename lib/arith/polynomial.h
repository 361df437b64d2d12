#pragma once

#include <map>

#include "arith/expr.h"

namespace weft {

/// An i64 expression as a sum of products: the normal form that the simplifier works in.
/// Whatever is not a constant, sum or product is an opaque factor.
///
///   (i + 1) * n - n   =>   {[n, i]: 1}
class Polynomial {
 public:
  using Monomial = std::vector<Expr>;  // Sorted. The constant term's is empty.
  struct Order {
    bool operator()(const Monomial& a, const Monomial& b) const;
  };
  using Terms = std::map<Monomial, int64_t, Order>;

  Polynomial() = default;
  explicit Polynomial(const Expr& expr);
  Polynomial(Monomial factors, int64_t coefficient);

  Expr to_expr() const;
  const Terms& terms() const { return terms_; }
  int64_t coefficient(const Monomial& factors) const;

  Polynomial operator+(const Polynomial& other) const;
  Polynomial operator-(const Polynomial& other) const;
  Polynomial operator*(const Polynomial& other) const;

  /// The terms that are multiples of the given one, divided by it.
  Polynomial exact_quotient(const Monomial& factors, int64_t coefficient) const;

 private:
  void add(const Monomial& factors, uint64_t coefficient);

  Terms terms_;
};

/// The c for which `expr` is c * var plus something free of `var`, if there is one.
std::optional<Expr> linear_coefficient(const Expr& expr, const Expr& var);

}  // namespace weft
