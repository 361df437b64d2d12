#pragma once

#include <bit>
#include <cstddef>

#include "weft/dtype.h"

namespace weft {

/// One value of any element type, always wrapped or rounded to that type.
class Scalar {
 public:
  Scalar() = default;
  static Scalar of_integer(DType type, int64_t value);
  /// Integer types truncate and saturate, and take NaN as zero.
  static Scalar of_real(DType type, double value);
  static Scalar read(DType type, const void* address);

  void write(void* address) const;
  Scalar converted(DType type) const;

  DType type() const { return type_; }
  /// For bool and the integer types. A u64 keeps its bits.
  int64_t integer() const { return bits_; }
  double real() const;

  /// Compares bits: NaN equals itself, and the two zeros differ.
  bool operator==(const Scalar&) const = default;

 private:
  Scalar(DType type, int64_t bits) : type_(type), bits_(bits) {}

  DType type_ = DType::I64;
  int64_t bits_ = 0;  // The integer, or the bits of a double.
};

}  // namespace weft
