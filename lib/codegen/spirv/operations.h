/// Scalar operations. Every type narrower than 32 bits lives in a 32-bit register: an integer
/// extended by its sign, a float16 as the float32 of the same value, and a bfloat16 as its bits.
#pragma once

#include "arith/expr.h"
#include "codegen/spirv/builder.h"

namespace weft::spirv {

Id register_type(Builder& builder, DType type);
Id emit_constant(Builder& builder, const Scalar& value);

/// Between a register and the bits in memory: a word, or a vector of two for 64 bits. Bits above a
/// narrow type are ignored by the first and zero from the second.
Id from_bits(Builder& builder, DType type, Id bits);
Id to_bits(Builder& builder, DType type, Id value);

/// `nonnegative` says that both integer operands are, and that a divisor is not zero.
Id emit_operation(Builder& builder, Op op, DType result, DType operand, const Words& args,
                  bool nonnegative = false);

/// Combines a 32-bit value over the subgroup.
Id emit_subgroup_reduction(Builder& builder, Op combiner, DType type, Id value);

}  // namespace weft::spirv
