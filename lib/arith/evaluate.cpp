#include "arith/evaluate.h"

#include <cmath>

namespace weft {
namespace {

double on_reals(Op op, double a, double b) {
  switch (op) {
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return a / b;
    case Op::Mod: return std::fmod(a, b);
    case Op::Min: return b < a || std::isnan(b) ? b : a;
    case Op::Max: return b > a || std::isnan(b) ? b : a;
    case Op::Pow: return std::pow(a, b);
    case Op::Neg: return -a;
    case Op::Abs: return std::abs(a);
    case Op::Floor: return std::floor(a);
    case Op::Ceil: return std::ceil(a);
    case Op::Round: return std::nearbyint(a);
    case Op::Sqrt: return std::sqrt(a);
    case Op::Exp: return std::exp(a);
    case Op::Log: return std::log(a);
    case Op::Erf: return std::erf(a);
    case Op::Tanh: return std::tanh(a);
    case Op::Sin: return std::sin(a);
    case Op::Cos: return std::cos(a);
    default: fail("{} is not defined on floats", name_of(op));
  }
}

/// Works on unsigned values, whose overflow is defined.
uint64_t on_integers(Op op, DType type, uint64_t a, uint64_t b) {
  const bool is_signed = is_signed_integer(type);
  const auto signed_a = static_cast<int64_t>(a);
  const auto signed_b = static_cast<int64_t>(b);
  const bool less = is_signed ? signed_a < signed_b : a < b;
  const uint64_t shift = b % (size_of(type) * 8);
  switch (op) {
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return is_signed || b == 0 ? floor_div(signed_a, signed_b) : a / b;
    case Op::Mod: return is_signed || b == 0 ? floor_mod(signed_a, signed_b) : a % b;
    case Op::Min: return less ? a : b;
    case Op::Max: return less ? b : a;
    case Op::And: return a & b;
    case Op::Or: return a | b;
    case Op::Xor: return a ^ b;
    case Op::Shl: return a << shift;
    case Op::Shr: return is_signed ? signed_a >> shift : a >> shift;
    case Op::Neg: return 0 - a;
    case Op::Abs: return is_signed && signed_a < 0 ? 0 - a : a;
    default: fail("{} is not defined on integers", name_of(op));
  }
}

std::partial_ordering order_of(const Scalar& a, const Scalar& b) {
  if (is_float(a.type())) return a.real() <=> b.real();
  if (a.type() != DType::U64) return a.integer() <=> b.integer();
  return static_cast<uint64_t>(a.integer()) <=> static_cast<uint64_t>(b.integer());
}

}  // namespace

std::optional<Scalar> evaluate(Op op, DType type, std::span<const Scalar> args) {
  const Scalar& a = args.front();
  const Scalar& b = args.back();
  const auto truth = [](bool value) { return Scalar::of_integer(DType::Bool, value ? 1 : 0); };
  switch (op) {
    case Op::Cast: return a.converted(type);
    case Op::Bitcast: {
      int64_t bits = 0;
      a.write(&bits);
      return Scalar::read(type, &bits);
    }
    case Op::Eq: return truth(order_of(a, b) == 0);
    case Op::Ne: return truth(order_of(a, b) != 0);
    case Op::Lt: return truth(order_of(a, b) < 0);
    case Op::Le: return truth(order_of(a, b) <= 0);
    case Op::Fma: return Scalar::of_real(type, std::fma(a.real(), args[1].real(), b.real()));
    case Op::Select:
    case Op::If: return a.integer() != 0 ? args[1] : b;
    case Op::CheckIndex:
      return a.integer() >= 0 && a.integer() < b.integer() ? std::optional(a) : std::nullopt;
    default: break;
  }
  if (is_float(type)) return Scalar::of_real(type, on_reals(op, a.real(), b.real()));
  return Scalar::of_integer(type,
                            static_cast<int64_t>(on_integers(op, type, a.integer(), b.integer())));
}

}  // namespace weft
