#include "arith/math.h"

#include <cmath>

#include "arith/visit.h"

namespace weft {
namespace {

Expr real(double value) { return constant(DType::F32, value); }
Expr word(int64_t value) { return Scalar::of_integer(DType::I32, value); }
Expr abs(const Expr& x) { return Expr::make(Op::Abs, {x}); }
Expr fma(const Expr& a, const Expr& b, const Expr& c) { return Expr::make(Op::Fma, {a, b, c}); }
Expr shift_left(const Expr& x, int bits) { return Expr::make(Op::Shl, {x, word(bits)}); }
Expr shift_right(const Expr& x, int bits) { return Expr::make(Op::Shr, {x, word(bits)}); }

Expr one_with_sign_of(const Expr& x) {
  return bitcast(DType::F32,
                 (bitcast(DType::I32, x) & word(INT32_MIN)) | bitcast(DType::I32, real(1)));
}

/// Coefficients run from the constant term up. All are minimax fits of the relative error.
Expr polynomial(const Expr& x, const std::vector<double>& coefficients) {
  Expr sum = real(coefficients.back());
  for (size_t power = coefficients.size() - 1; power-- > 0;) {
    sum = fma(sum, x, real(coefficients[power]));
  }
  return sum;
}

/// exp(x) = 2^n * exp(r), where n is the integer nearest to x / ln 2.
Expr exp(const Expr& input) {
  // Lanes that underflow compute exp(0) instead, because denormals are slow.
  const Expr underflows = lt(input, real(-104));
  const Expr x = select(underflows, real(0), min(input, real(89)));
  const Expr rounder = real(0x1.8p23);  // Adding this leaves an integer in the low bits.
  const Expr shifted = fma(x, real(M_LOG2E), rounder);
  const Expr n = shifted - rounder;
  constexpr double kLn2High = 0.693359375;  // Short, so that n times it is exact.
  const Expr r = fma(n, real(kLn2High - M_LN2), fma(n, real(-kLn2High), x));
  const Expr exp_r =
      polynomial(r, {1, 1, 0.49999994, 0.166664302, 0.0416680053, 0.00837418437, 0.00138436188});
  // Two factors reach the denormals and infinity, which one power of two could not.
  const Expr exponents = bitcast(DType::I32, shifted) - (bitcast(DType::I32, rounder) - word(254));
  const Expr first = shift_right(exponents, 1);
  const auto power = [](const Expr& biased) { return bitcast(DType::F32, shift_left(biased, 23)); };
  return select(underflows, real(0), exp_r * power(first) * power(exponents - first));
}

/// An odd function that is x * P(x^2) / Q(x^2) up to `limit`, where it has rounded to 1.
Expr saturating(const Expr& x, double limit, const std::vector<double>& p,
                const std::vector<double>& q) {
  const Expr square = x * x;
  const Expr ratio = x * polynomial(square, p) / polynomial(square, q);
  return select(lt(real(limit * limit), square), one_with_sign_of(x),
                clamp(ratio, real(-1), real(1)));
}

Expr erf(const Expr& x) {
  return saturating(
      x, 3.92,
      {1.12837911, 0.190406904, 0.0527487881, 0.00376563729, 0.000284883456, 2.05008746e-6},
      {1, 0.502076447, 0.1141093, 0.0149692567, 0.00116254098, 3.80917554e-5});
}

Expr tanh(const Expr& x) {
  return saturating(x, 9.02, {1, 0.133797199, 0.00349403685, 2.05835167e-5, 1.33191165e-8},
                    {1, 0.467130363, 0.0258710813, 0.00032830963, 7.76203876e-7});
}

/// Rounds to nearest, ties to even, and keeps a NaN one.
Expr to_bfloat16(const Expr& x) {
  const Expr bits = bitcast(DType::I32, x);
  const Expr rounded = bits + word(0x7fff) + (shift_right(bits, 16) & word(1));
  const Expr chosen = select(ne(x, x), bits | word(0x400000), rounded);
  return bitcast(DType::BF16, cast(DType::U16, shift_right(chosen, 16)));
}

Expr from_bfloat16(const Expr& x) {
  return bitcast(DType::F32, shift_left(cast(DType::I32, bitcast(DType::U16, x)), 16));
}

}  // namespace

Expr expand_math(const Expr& expr) {
  return rewrite(expr, [](const Expr& node) {
    if (node.is(Op::Cast)) {
      Expr x = node.arg(0);
      if (x.type() == DType::BF16) x = from_bfloat16(x);
      return node.type() == DType::BF16 ? to_bfloat16(cast(DType::F32, x)) : cast(node.type(), x);
    }
    if (node.type() != DType::F32) return node;
    if (node.is(Op::Exp)) return exp(node.arg(0));
    if (node.is(Op::Erf)) return erf(node.arg(0));
    return node.is(Op::Tanh) ? tanh(node.arg(0)) : node;
  });
}

SplitFloat split_float(const Expr& x) {
  const Expr largest = real(0x1.fep127);  // Of bfloat16: rounding must not make an infinity.
  const Expr high = cast(DType::BF16, select(lt(abs(x), real(INFINITY)),
                                             clamp(x, -largest, largest), one_with_sign_of(x)));
  return {high, cast(DType::BF16, x - cast(DType::F32, high))};
}

}  // namespace weft
