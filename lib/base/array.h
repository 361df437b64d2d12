#pragma once

#include "base/bytes.h"
#include "base/scalar.h"
#include "base/support.h"

namespace weft {

/// A dense row-major tensor that keeps its data alive.
struct Array {
  DType type = DType::F32;
  std::vector<int64_t> shape;
  Bytes data;
  /// Whether the elements are 4-bit integers, each in a byte of its own.
  bool of_nibbles = false;

  int64_t size() const { return std::ssize(data) / size_of(type); }
  Scalar operator[](int64_t index) const {
    return Scalar::read(type, data.data() + index * size_of(type));
  }
};

/// The relative L2 error between arrays of one type and size. Anything but a finite float must
/// match exactly.
double relative_error(const Array& actual, const Array& expected);

}  // namespace weft
