#include "codegen/spirv/operations.h"

#include <cmath>

namespace weft::spirv {
namespace {

/// Emits operations on one type.
class Typed {
 public:
  Typed(Builder& builder, DType type)
      : builder_(builder), type_(type), id_(register_type(builder, type)) {}

  Id op(spv::Op op, const Words& args) const { return builder_.value(op, id_, args); }
  Id call(GLSLstd450 function, const Words& args) const {
    return builder_.extended(function, id_, args);
  }
  Id test(spv::Op op, const Words& args) const {
    return builder_.value(op, builder_.boolean(), args);
  }
  Id select(Id condition, Id a, Id b) const { return op(spv::OpSelect, {condition, a, b}); }
  Id number(double value) const { return emit_constant(builder_, Scalar::of_real(type_, value)); }

  /// Drivers may otherwise fuse and reassociate.
  Id exactly(Id result) const {
    builder_.annotate(spv::OpDecorate, {result, spv::DecorationNoContraction});
    return result;
  }

  /// Where the device does not promise to keep NaN, it may also take a test for one to be false.
  Id is_nan(Id x) const {
    if (size_of(type_) == 8) return test(spv::OpIsNan, {x});
    const Id size = builder_.value(
        spv::OpBitwiseAnd, builder_.word(),
        {builder_.value(spv::OpBitcast, builder_.word(), {x}), builder_.number(INT32_MAX)});
    return test(spv::OpUGreaterThan, {size, builder_.number(0x7f800000)});
  }

  Id on_floats(Op operation, const Words& args) const {
    const Id a = args.front();
    const Id b = args.back();
    switch (operation) {
      case Op::Add: return exactly(op(spv::OpFAdd, args));
      case Op::Sub: return exactly(op(spv::OpFSub, args));
      case Op::Mul: return exactly(op(spv::OpFMul, args));
      case Op::Div: return exactly(op(spv::OpFDiv, args));
      case Op::Fma: return exactly(call(GLSLstd450Fma, args));
      case Op::Min:
      case Op::Max: {
        const Id chosen =
            select(test(spv::OpFOrdLessThan, operation == Op::Min ? Words{b, a} : args), b, a);
        // A driver that need not keep NaN takes that for its own min or max, which drops one.
        return select(is_nan(b), b,
                      builder_.keeps_special_floats() && size_of(type_) < 8
                          ? chosen
                          : select(is_nan(a), a, chosen));
      }
      case Op::Eq:
        return a == b ? test(spv::OpLogicalNot, {is_nan(a)}) : test(spv::OpFOrdEqual, args);
      case Op::Ne: return a == b ? is_nan(a) : test(spv::OpFUnordNotEqual, args);
      case Op::Lt: return test(spv::OpFOrdLessThan, args);
      case Op::Le: return test(spv::OpFOrdLessThanEqual, args);
      case Op::Neg: return op(spv::OpFNegate, args);
      case Op::Abs: return call(GLSLstd450FAbs, args);
      case Op::Floor: return call(GLSLstd450Floor, args);
      case Op::Ceil: return call(GLSLstd450Ceil, args);
      case Op::Round: return call(GLSLstd450RoundEven, args);
      case Op::Sqrt: return call(GLSLstd450Sqrt, args);
      case Op::Exp:
        if (type_ == DType::F32) return call(GLSLstd450Exp, args);
        [[fallthrough]];
      default: fail("the device lacks an accurate {} on {}", name_of(operation), type_);
    }
  }

  Id on_booleans(Op operation, const Words& args) const {
    switch (operation) {
      case Op::And:
      case Op::Min: return op(spv::OpLogicalAnd, args);
      case Op::Or:
      case Op::Max: return op(spv::OpLogicalOr, args);
      case Op::Xor:
      case Op::Ne: return op(spv::OpLogicalNotEqual, args);
      case Op::Eq: return op(spv::OpLogicalEqual, args);
      case Op::Lt:
      case Op::Le:
        return op(operation == Op::Lt ? spv::OpLogicalAnd : spv::OpLogicalOr,
                  {op(spv::OpLogicalNot, {args[0]}), args[1]});
      default: fail("cannot emit {} on bool", name_of(operation));
    }
  }

  Id on_integers(Op operation, const Words& args, bool nonnegative) const {
    const bool is_signed = is_signed_integer(type_);
    const auto shift = [&](spv::Op how) {
      return op(how, {args[0], op(spv::OpBitwiseAnd, {args[1], number(size_of(type_) * 8.0 - 1)})});
    };
    switch (operation) {
      case Op::Add: return op(spv::OpIAdd, args);
      case Op::Sub: return op(spv::OpISub, args);
      case Op::Mul: return op(spv::OpIMul, args);
      case Op::Div:
        return nonnegative ? op(spv::OpUDiv, args) : divide(operation, args[0], args[1]);
      case Op::Mod:
        return nonnegative ? op(spv::OpUMod, args) : divide(operation, args[0], args[1]);
      case Op::Min: return call(is_signed ? GLSLstd450SMin : GLSLstd450UMin, args);
      case Op::Max: return call(is_signed ? GLSLstd450SMax : GLSLstd450UMax, args);
      case Op::Eq: return test(spv::OpIEqual, args);
      case Op::Ne: return test(spv::OpINotEqual, args);
      case Op::Lt: return test(is_signed ? spv::OpSLessThan : spv::OpULessThan, args);
      case Op::Le: return test(is_signed ? spv::OpSLessThanEqual : spv::OpULessThanEqual, args);
      case Op::And: return op(spv::OpBitwiseAnd, args);
      case Op::Or: return op(spv::OpBitwiseOr, args);
      case Op::Xor: return op(spv::OpBitwiseXor, args);
      case Op::Shl: return shift(spv::OpShiftLeftLogical);
      case Op::Shr:
        return shift(is_signed ? spv::OpShiftRightArithmetic : spv::OpShiftRightLogical);
      case Op::Neg: return op(spv::OpSNegate, args);
      case Op::Abs: return is_signed ? call(GLSLstd450SAbs, args) : args[0];
      default: fail("cannot emit {} on integers", name_of(operation));
    }
  }

  Id converted(DType from, Id x) const {
    const Typed source(builder_, from);
    if (type_ == DType::Bool)
      return test(is_float(from) ? spv::OpFUnordNotEqual : spv::OpINotEqual, {x, source.number(0)});
    if (from == DType::Bool) return select(x, number(1), number(0));
    if (is_float(from) == is_float(type_)) {
      if (source.id_ == id_) return x;
      return op(is_float(from)            ? spv::OpFConvert
                : is_signed_integer(from) ? spv::OpSConvert
                                          : spv::OpUConvert,
                {x});
    }
    if (is_float(type_))
      return op(is_signed_integer(from) ? spv::OpConvertSToF : spv::OpConvertUToF, {x});

    const bool is_signed = is_signed_integer(type_);
    const Typed real(builder_, from == DType::F16 ? DType::F32 : from);
    const double limit =
        std::ldexp(1.0, static_cast<int>(size_of(type_)) * 8 - (is_signed ? 1 : 0));
    Id result = op(is_signed ? spv::OpConvertFToS : spv::OpConvertFToU, {x});
    result = select(test(spv::OpFOrdGreaterThanEqual, {x, real.number(limit)}), number(INFINITY),
                    result);
    result = select(test(spv::OpFOrdLessThanEqual, {x, real.number(is_signed ? -limit : 0)}),
                    number(-INFINITY), result);
    return select(real.is_nan(x), number(0), result);
  }

 private:
  /// Rounds towards minus infinity. Vulkan defines no remainder of negative operands, and no
  /// division by zero or with overflow.
  Id divide(Op operation, Id a, Id b) const {
    const Id divisor = select(test(spv::OpIEqual, {b, number(0)}), number(1), b);
    if (!is_signed_integer(type_))
      return op(operation == Op::Div ? spv::OpUDiv : spv::OpUMod, {a, divisor});
    const Id size = op(spv::OpUDiv, {call(GLSLstd450SAbs, {a}), call(GLSLstd450SAbs, {divisor})});
    const Id negative = test(spv::OpSLessThan, {op(spv::OpBitwiseXor, {a, divisor}), number(0)});
    const Id truncated = select(negative, op(spv::OpSNegate, {size}), size);
    const Id inexact = test(spv::OpINotEqual, {op(spv::OpIMul, {truncated, divisor}), a});
    const Id quotient = select(test(spv::OpLogicalAnd, {negative, inexact}),
                               op(spv::OpISub, {truncated, number(1)}), truncated);
    return operation == Op::Div ? quotient
                                : op(spv::OpISub, {a, op(spv::OpIMul, {quotient, divisor})});
  }

  Builder& builder_;
  DType type_;
  Id id_;
};

Id float_pair(Builder& builder) {
  return builder.type(spv::OpTypeVector, {register_type(builder, DType::F32), 2});
}

}  // namespace

Id register_type(Builder& builder, DType type) {
  if (type == DType::Bool) return builder.boolean();
  if (type == DType::F16 || type == DType::F32) return builder.type(spv::OpTypeFloat, {32});
  if (size_of(type) < 8) return builder.word();
  if (type == DType::F64) {
    builder.require("shaderFloat64", spv::CapabilityFloat64);
    return builder.type(spv::OpTypeFloat, {64});
  }
  builder.require("shaderInt64", spv::CapabilityInt64);
  return builder.type(spv::OpTypeInt, {64, 0});
}

Id emit_constant(Builder& builder, const Scalar& value) {
  const DType type = value.type();
  const Id id = register_type(builder, type);
  if (type == DType::Bool)
    return builder.constant(value.integer() != 0 ? spv::OpConstantTrue : spv::OpConstantFalse, id);
  Words literal(size_of(type) == 8 ? 2 : 1);
  if (size_of(type) >= 4 || type == DType::BF16) {
    value.write(literal.data());
  } else {
    value.converted(is_float(type) ? DType::F32 : DType::I32).write(literal.data());
  }
  return builder.constant(spv::OpConstant, id, literal);
}

Id from_bits(Builder& builder, DType type, Id bits) {
  const Id id = register_type(builder, type);
  if (size_of(type) >= 4)
    return id == builder.word() ? bits : builder.value(spv::OpBitcast, id, {bits});
  if (type == DType::F16) {
    return builder.value(
        spv::OpCompositeExtract, id,
        {builder.extended(GLSLstd450UnpackHalf2x16, float_pair(builder), {bits}), 0});
  }
  const Id field =
      builder.value(is_signed_integer(type) ? spv::OpBitFieldSExtract : spv::OpBitFieldUExtract,
                    builder.word(), {bits, builder.number(0), builder.number(size_of(type) * 8)});
  return type == DType::Bool ? builder.value(spv::OpINotEqual, id, {field, builder.number(0)})
                             : field;
}

Id to_bits(Builder& builder, DType type, Id value) {
  const Id word = builder.word();
  if (type == DType::Bool)
    return builder.value(spv::OpSelect, word, {value, builder.number(1), builder.number(0)});
  if (type == DType::F16) {
    const Id pair = builder.value(spv::OpCompositeConstruct, float_pair(builder),
                                  {value, Typed(builder, DType::F32).number(0)});
    return builder.extended(GLSLstd450PackHalf2x16, word, {pair});
  }
  if (size_of(type) < 4)
    return builder.value(spv::OpBitwiseAnd, word,
                         {value, builder.number((1 << size_of(type) * 8) - 1)});
  return register_type(builder, type) == word
             ? value
             : builder.value(spv::OpBitcast, size_of(type) == 8 ? builder.vector(2) : word,
                             {value});
}

Id emit_operation(Builder& builder, Op op, DType result, DType operand, const Words& args,
                  bool nonnegative) {
  const Typed typed(builder, op == Op::Cast ? result : operand);
  if (op == Op::Select || op == Op::If) return typed.op(spv::OpSelect, args);
  if (op == Op::Bitcast) return from_bits(builder, result, to_bits(builder, operand, args[0]));
  if (operand == DType::BF16 || result == DType::BF16)
    fail("bfloat16 must be widened before {}", name_of(op));
  Id value = 0;
  if (op == Op::Cast) {
    value = typed.converted(operand, args[0]);
  } else if (operand == DType::Bool) {
    value = typed.on_booleans(op, args);
  } else {
    value =
        is_float(operand) ? typed.on_floats(op, args) : typed.on_integers(op, args, nonnegative);
  }
  const bool rounds_or_wraps = result != DType::Bool && size_of(result) < 4;
  return rounds_or_wraps ? from_bits(builder, result,
                                     is_float(result) ? to_bits(builder, result, value) : value)
                         : value;
}

Id emit_subgroup_reduction(Builder& builder, Op combiner, DType type, Id value) {
  builder.require("subgroupArithmetic", spv::CapabilityGroupNonUniformArithmetic);
  static const std::map<Op, std::array<spv::Op, 3>> instructions = {
      {Op::Add,
       {spv::OpGroupNonUniformFAdd, spv::OpGroupNonUniformIAdd, spv::OpGroupNonUniformIAdd}},
      {Op::Mul,
       {spv::OpGroupNonUniformFMul, spv::OpGroupNonUniformIMul, spv::OpGroupNonUniformIMul}},
      {Op::Min,
       {spv::OpGroupNonUniformFMin, spv::OpGroupNonUniformSMin, spv::OpGroupNonUniformUMin}},
      {Op::Max,
       {spv::OpGroupNonUniformFMax, spv::OpGroupNonUniformSMax, spv::OpGroupNonUniformUMax}}};
  if (size_of(type) != 4 || !instructions.contains(combiner))
    fail("threads cannot reduce {} by {}", type, name_of(combiner));
  const Typed typed(builder, type);
  const auto over_subgroup = [&](Id x) {
    return Words{builder.number(spv::ScopeSubgroup), spv::GroupOperationReduce, x};
  };
  const Id result = typed.op(
      instructions.at(combiner)[index_of(std::array{DType::F32, DType::I32, DType::U32}, type)],
      over_subgroup(value));
  if (!is_float(type) || combiner == Op::Add || combiner == Op::Mul) return result;
  // These instructions drop a NaN.
  return typed.select(
      typed.test(spv::OpGroupNonUniformLogicalOr, over_subgroup(typed.is_nan(value))),
      typed.number(NAN), result);
}

}  // namespace weft::spirv
