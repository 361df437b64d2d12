#include "base/scalar.h"

#include <cmath>
#include <cstring>

namespace weft {
namespace {

uint16_t to_bfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if (std::isnan(value)) return (bits >> 16) | 0x40;
  return (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

float from_bfloat16(uint32_t bits) { return std::bit_cast<float>(bits << 16); }

int64_t saturate(DType type, double value) {
  const bool is_signed = is_signed_integer(type);
  const int magnitude_bits = static_cast<int>(size_of(type)) * 8 - (is_signed ? 1 : 0);
  const double limit = std::ldexp(1.0, magnitude_bits);
  const auto largest = static_cast<int64_t>(UINT64_MAX >> (64 - magnitude_bits));
  if (std::isnan(value)) return 0;
  if (value >= limit) return largest;
  if (!is_signed) return value <= 0 ? 0 : static_cast<int64_t>(static_cast<uint64_t>(value));
  return value <= -limit ? ~largest : static_cast<int64_t>(value);
}

}  // namespace

Scalar Scalar::of_integer(DType type, int64_t value) {
  if (type == DType::I64) return {type, value};
  if (type == DType::F32) return of_real(type, static_cast<float>(value));  // Rounds once.
  if (is_float(type)) return of_real(type, static_cast<double>(value));
  if (type == DType::Bool) return {type, value != 0 ? 1 : 0};
  const int64_t unused = 64 - size_of(type) * 8;
  const uint64_t shifted = static_cast<uint64_t>(value) << unused;
  return {type, is_signed_integer(type) ? static_cast<int64_t>(shifted) >> unused
                                        : static_cast<int64_t>(shifted >> unused)};
}

Scalar Scalar::of_real(DType type, double value) {
  switch (type) {
    case DType::Bool: return {type, value != 0 ? 1 : 0};
    case DType::F16: value = static_cast<_Float16>(value); break;
    case DType::BF16: value = from_bfloat16(to_bfloat16(static_cast<float>(value))); break;
    case DType::F32: value = static_cast<float>(value); break;
    case DType::F64: break;
    default: return {type, saturate(type, value)};
  }
  return {type, std::bit_cast<int64_t>(value)};
}

Scalar Scalar::read(DType type, const void* address) {
  int64_t bits = 0;
  std::memcpy(&bits, address, size_of(type));
  switch (type) {
    case DType::F16: return of_real(type, std::bit_cast<_Float16>(static_cast<uint16_t>(bits)));
    case DType::BF16: return of_real(type, from_bfloat16(bits));
    case DType::F32: return of_real(type, std::bit_cast<float>(static_cast<uint32_t>(bits)));
    case DType::F64: return {type, bits};
    default: return of_integer(type, bits);
  }
}

void Scalar::write(void* address) const {
  int64_t bits = bits_;
  if (type_ == DType::F16) bits = std::bit_cast<uint16_t>(static_cast<_Float16>(real()));
  if (type_ == DType::BF16) bits = to_bfloat16(static_cast<float>(real()));
  if (type_ == DType::F32) bits = std::bit_cast<uint32_t>(static_cast<float>(real()));
  std::memcpy(address, &bits, size_of(type_));
}

Scalar Scalar::converted(DType type) const {
  const bool by_value = is_float(type_) || (type_ == DType::U64 && is_float(type));
  return by_value ? of_real(type, real()) : of_integer(type, bits_);
}

double Scalar::real() const {
  if (is_float(type_)) return std::bit_cast<double>(bits_);
  return type_ == DType::U64 ? static_cast<double>(static_cast<uint64_t>(bits_))
                             : static_cast<double>(bits_);
}

}  // namespace weft
