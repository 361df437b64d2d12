/// Float functions written as plain arithmetic, so that they vectorise on every target.
#pragma once

#include "arith/expr.h"

namespace weft {

/// Replaces float32 exp, erf and tanh by approximations good to a few units in the last place, and
/// bfloat16 conversions by integer operations. Infinities and NaN behave as in C. A target that
/// `has_exp` uses its own up to 0, as in a softmax, where the error is tiny beside 1.
Expr expand_math(const Expr& expr, bool has_exp = false);

/// Replaces what Vulkan allows to be rough or undefined: log, sin, cos, pow and division.
Expr expand_gpu_math(const Expr& expr);

/// For a target with fused multiply-add: shortens round(x / number) + number, where that becomes a
/// narrow integer, and its way back to a float. The results are the same.
Expr expand_quantization(const Expr& expr);

/// Splits a float32 into two bfloat16 values, so that a product can be summed on matrix units as
/// low * high + high * high + high * low.
///
/// An infinity or NaN goes into the low half, beside a high half of +-1. A low half only ever meets
/// the other operand's high half, which has that operand's sign and is zero only if it is, so the
/// sum is infinite or NaN exactly where the float32 product is.
struct SplitFloat {
  Expr high;
  Expr low;
};
SplitFloat split_float(const Expr& x);

}  // namespace weft
