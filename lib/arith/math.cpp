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

/// Two factors reach the denormals and infinity, which one power of two could not.
Expr times_power_of_two(const Expr& x, const Expr& exponent) {
  const Expr biased = exponent + word(254);
  const Expr first = shift_right(biased, 1);
  return x * bitcast(DType::F32, shift_left(first, 23)) *
         bitcast(DType::F32, shift_left(biased - first, 23));
}

/// Coefficients run from the constant term up. Those in decimals are minimax fits of the relative
/// error.
Expr polynomial(const Expr& x, const std::vector<double>& coefficients) {
  Expr sum = real(coefficients.back());
  for (size_t power = coefficients.size() - 1; power-- > 0;) {
    sum = fma(sum, x, real(coefficients[power]));
  }
  return sum;
}

/// exp(x) = 2^n * exp(r), where n is the integer nearest to x / ln 2.
Expr exp(const Expr& input, bool has_exp = false) {
  // Up to 0, as in a softmax, one power of two will do, and results below the normal range are 0.
  const bool is_small = input.is(Op::Min) && input.arg(1) == real(0);
  // Lanes that underflow compute exp(0) instead, because denormals are slow.
  const Expr underflows = lt(input, real(is_small ? -87.3 : -104));
  if (is_small && has_exp)
    return select(ne(input, input), input,
                  select(underflows, real(0), Expr::make(Op::Exp, {input})));
  const Expr x = select(underflows, real(0), is_small ? input : min(input, real(89)));
  const Expr rounder =
      real(0x1.8p23 + 127);  // Adding this leaves a biased exponent in the low bits.
  const Expr shifted = fma(x, real(M_LOG2E), rounder);
  const Expr n = shifted - rounder;
  constexpr double kLn2High = 0.693359375;  // Short, so that n times it is exact.
  const Expr r = fma(n, real(kLn2High - M_LN2), fma(n, real(-kLn2High), x));
  const Expr exp_r =
      polynomial(r, {1, 1, 0.49999994, 0.166664302, 0.0416680053, 0.00837418437, 0.00138436188});
  const Expr bits = bitcast(DType::I32, shifted);
  return select(underflows, real(0),
                is_small ? exp_r * bitcast(DType::F32, shift_left(bits, 23))
                         : times_power_of_two(exp_r, bits - bitcast(DType::I32, rounder)));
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

Expr is_finite(const Expr& x) {
  return lt(bitcast(DType::I32, x) & word(INT32_MAX), bitcast(DType::I32, real(INFINITY)));
}

/// One Newton step from the exact remainder, so that a quotient rounds as it should. Vulkan's fma
/// may round twice, hence the products of halves.
Expr divide(const Expr& a, const Expr& b) {
  const Expr rough = a / b;
  const auto top = [](const Expr& x) {
    return bitcast(DType::F32, bitcast(DType::I32, x) & word(-4096));
  };
  const std::array q = {top(rough), rough - top(rough)};
  const std::array d = {top(b), b - top(b)};
  const Expr rest = fma(-q[1], d[1], fma(-q[1], d[0], fma(-q[0], d[1], fma(-q[0], d[0], a))));
  return select(is_finite(rest) & ne(rest, real(0)), rough + rest / b, rough);
}

/// A positive x is 2^exponent * m, with m near 1.
struct Logarithm {
  Expr exponent;
  Expr of_mantissa;
  Expr whole;
};

Logarithm logarithm(const Expr& x) {
  const Expr denormal = lt(x, real(0x1p-126));
  const Expr bits = bitcast(DType::I32, select(denormal, x * real(0x1p23), x));
  const Expr shift = shift_right(bits - bitcast(DType::I32, real(M_SQRT1_2)), 23);
  const Expr m = bitcast(DType::F32, bits - shift_left(shift, 23));
  const Expr s = divide(m - real(1), m + real(1));
  const Expr of_mantissa = s * polynomial(s * s, {2, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9});
  const Expr exponent = cast(DType::F32, select(denormal, shift - word(23), shift));
  const Expr whole = select(is_finite(x), fma(exponent, real(M_LN2), of_mantissa), x);
  return {exponent, of_mantissa,
          select(lt(x, real(0)), real(NAN), select(eq(x, real(0)), real(-INFINITY), whole))};
}

Expr power(const Expr& x, const Expr& y) {
  const Logarithm log = logarithm(abs(x));
  const Expr in_bits = y * log.whole * real(M_LOG2E);
  const Expr n = Expr::make(Op::Round, {in_bits});
  // The top half of y times the exponent is exact, so taking n from it loses nothing.
  const Expr top = bitcast(DType::F32, bitcast(DType::I32, y) & word(-4096));
  const Expr rest = (top * log.exponent - n) + (y - top) * log.exponent;
  const Expr near =
      times_power_of_two(exp(fma(rest, real(M_LN2), y * log.of_mantissa)), cast(DType::I32, n));
  const Expr far = select(ne(in_bits, in_bits), real(NAN),
                          select(lt(in_bits, real(0)), real(0), real(INFINITY)));
  const Expr size =
      select(eq(y, real(0)) | (eq(abs(x), real(1)) & eq(y, y)) | eq(x, real(1)), real(1),
             select(is_finite(in_bits) & lt(abs(in_bits), real(200)), near, far));
  const auto is_whole = [](const Expr& value) { return eq(Expr::make(Op::Floor, {value}), value); };
  const Expr is_odd = is_whole(y) & logical_not(is_whole(y * real(0.5)));
  return select(lt(x, real(0)) & is_finite(x) & logical_not(is_whole(y)), real(NAN),
                select(is_odd, size * one_with_sign_of(x), size));
}

/// What is left of |x| / 2pi after whole turns, in units of 2^-32. It multiplies the mantissa by
/// just those bits of 1 / 2pi that matter at its exponent, so it holds for any x from 1/256 up.
Expr fraction_of_turn(const Expr& x) {
  constexpr std::array<uint32_t, 7> kBits = {0,          0x28be60db, 0x9391054a, 0x7f09d5f4,
                                             0x7d4d3770, 0x36d8a566, 0x4f10e410};
  const auto number = [](int64_t value) { return Expr(Scalar::of_integer(DType::U32, value)); };
  const auto down = [&](const Expr& value, int bits) { return value / number(int64_t{1} << bits); };
  const Expr bits = bitcast(DType::U32, abs(x));
  const Expr start = down(bits, 23) - number(118);
  const auto table = [&](int ahead) {
    Expr entry = number(kBits[ahead]);
    for (int index = 1; index < 5; ++index)
      entry = select(eq(down(start, 5), number(index)), number(kBits[index + ahead]), entry);
    return entry;
  };
  const auto window = [&](int ahead) {
    const Expr shift = start & number(31);
    return Expr::make(Op::Shl, {table(ahead), shift}) |
           Expr::make(Op::Shr, {down(table(ahead + 1), 1), number(31) - shift});
  };
  const Expr mantissa = (bits & number(0x7fffff)) | number(0x800000);
  const Expr below = window(1);
  const Expr mask = number(0xfff);
  return mantissa * window(0) + down(down(mantissa, 12) * down(below, 12), 8) +
         down((mantissa & mask) * down(below, 12), 20) +
         down(down(mantissa, 12) * (below & mask), 20);
}

Expr sine(const Expr& x, bool is_cosine) {
  const Expr small = lt(abs(x), real(M_PI_4));
  const Expr turn = bitcast(DType::I32, fraction_of_turn(x));
  const Expr nearest = shift_right(turn + word(1 << 29), 30);
  const Expr r = select(small, abs(x),
                        cast(DType::F32, turn - shift_left(nearest, 30)) * real(M_PI * 0x1p-31));
  const Expr quadrant = select(small, word(0), nearest) + word(is_cosine ? 1 : 0);
  const Expr size =
      select(eq(quadrant & word(1), word(0)),
             r * polynomial(r * r, {1, -1.0 / 6, 1.0 / 120, -1.0 / 5040, 1.0 / 362880}),
             polynomial(r * r, {1, -0.5, 1.0 / 24, -1.0 / 720, 1.0 / 40320, -1.0 / 3628800}));
  const Expr value = select(eq(quadrant & word(2), word(0)), size, -size);
  return select(is_finite(x), is_cosine ? value : value * one_with_sign_of(x), real(NAN));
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

Expr expand_math(const Expr& expr, bool has_exp) {
  return rewrite(expr, [&](const Expr& node) {
    if (node.is(Op::Cast)) {
      Expr x = node.arg(0);
      if (x.type() == DType::BF16) x = from_bfloat16(x);
      return node.type() == DType::BF16 ? to_bfloat16(cast(DType::F32, x)) : cast(node.type(), x);
    }
    if (node.type() != DType::F32) return node;
    if (node.is(Op::Exp)) return exp(node.arg(0), has_exp);
    if (node.is(Op::Erf)) return erf(node.arg(0));
    return node.is(Op::Tanh) ? tanh(node.arg(0)) : node;
  });
}

Expr expand_gpu_math(const Expr& expr) {
  return rewrite(expr, [](const Expr& node) {
    if (node.type() != DType::F32) return node;
    if (node.is(Op::Div)) return divide(node.arg(0), node.arg(1));
    if (node.is(Op::Log)) return logarithm(node.arg(0)).whole;
    if (node.is(Op::Pow)) return power(node.arg(0), node.arg(1));
    return node.is(Op::Sin) || node.is(Op::Cos) ? sine(node.arg(0), node.is(Op::Cos)) : node;
  });
}

Expr expand_quantization(const Expr& expr) {
  const Expr rounder = real(0x1.8p23);  // Adding this leaves a whole number in the low bits.
  std::unordered_map<Expr, std::pair<Expr, int64_t>> quantized;  // That sum, and the zero point.
  return rewrite(expr, [&](const Expr& node) {
    if (!node.is(Op::Cast)) return node;
    const Expr& operand = node.arg(0);
    if (node.type() == DType::F32) {
      const auto found =
          quantized.find(without_cast(operand.is(Op::Sub) ? operand.arg(0) : operand));
      const bool undoes =
          found != quantized.end() && operand.type() == DType::I32 &&
          found->second.second == (operand.is(Op::Sub) ? operand.arg(1).as_integer() : 0);
      return undoes ? found->second.first - rounder : node;
    }
    if (!is_integer(node.type()) || size_of(node.type()) > 2 || operand.type() != DType::F32 ||
        !operand.is(Op::Add) || !operand.arg(1).is(Op::Constant) || !operand.arg(0).is(Op::Round))
      return node;
    const Expr& quotient = operand.arg(0).arg(0);
    if (!quotient.is(Op::Div) || !quotient.arg(1).is(Op::Constant)) return node;
    const Expr& scale = quotient.arg(1);
    const double size = scale.value().real();
    const double zero = operand.arg(1).value().real();
    if (!(size > 1e-20 && size < 1e20 && std::abs(zero) <= 0x1p16 && zero == std::floor(zero)))
      return node;

    // A NaN converts to 0, which for an unsigned type is where the first comparison sends it.
    const auto limit = [&](double side) {
      return real((Scalar::of_real(node.type(), side).real() - zero) * size);
    };
    Expr x = quotient.arg(0);
    if (is_signed_integer(node.type())) x = select(ne(x, x), limit(0), x);
    x = select(lt(limit(-INFINITY), x), x, limit(-INFINITY));
    x = select(lt(x, limit(INFINITY)), x, limit(INFINITY));
    // One correction by the exact remainder rounds as a division does.
    const Expr rough = x * (real(1) / scale);
    const Expr sum = fma(fma(rough, -scale, x), real(1) / scale, rough) + rounder;
    Expr result = cast(node.type(), bitcast(DType::I32, sum) + word(static_cast<int64_t>(zero)));
    quantized[result] = {sum, static_cast<int64_t>(zero)};
    return result;
  });
}

SplitFloat split_float(const Expr& x) {
  const Expr largest = real(0x1.fep127);  // Of bfloat16: rounding must not make an infinity.
  const Expr finite =
      select(lt(abs(x), real(INFINITY)), clamp(x, -largest, largest), one_with_sign_of(x));
  const Expr high = (bitcast(DType::I32, finite) + word(0x8000)) & word(-0x10000);
  // Growing by about half a unit and then cutting off rounds well enough, and keeps a NaN.
  const Expr low = bitcast(DType::I32, (x - bitcast(DType::F32, high)) * real(1 + 0x1.6p-9));
  const auto upper_half = [](const Expr& bits) {
    return bitcast(DType::BF16, cast(DType::U16, shift_right(bits, 16)));
  };
  return {upper_half(high), upper_half(low)};
}

}  // namespace weft
