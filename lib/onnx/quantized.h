/// What the standard's quantised operators and com.microsoft's have in common.
#pragma once

#include "onnx/node.h"

namespace weft::onnx_import {

/// The numbers of the inputs that make up one quantised tensor, and how the last two lie along it.
struct QuantizedInput {
  size_t values;
  std::optional<size_t> scale;
  size_t zero;
  int64_t axis = 1;
  int64_t block = 0;
};

/// The values less their zero point: as int32, or as floats if there is a scale.
Buffer dequantize(Node& node, const QuantizedInput& input);

/// Rounds to even, adds the zero point and saturates.
Expr quantized(const Expr& x, const Expr& zero);

/// The field of `bits` bits with the given number, from the low end of a byte, as an int32.
Expr bit_field(const Expr& byte, const Expr& number, int64_t bits);

}  // namespace weft::onnx_import
