#include "codegen/llvm/emit.h"

namespace weft::llvm_codegen {
namespace {

using llvm::Value;
namespace Intrinsic = llvm::Intrinsic;

Value* convert(Builder& builder, DType to, DType from, Value* x) {
  llvm::Type* type = x->getType()->getWithNewType(register_type(builder.getContext(), to));
  Value* zero = llvm::Constant::getNullValue(x->getType());
  if (to == DType::Bool)
    return is_float(from) ? builder.CreateFCmpUNE(x, zero) : builder.CreateICmpNE(x, zero);
  if (is_float(from) && is_float(to)) return builder.CreateFPCast(x, type);
  if (from == DType::F32 && size_of(to) < 4) {
    // LLVM would saturate lane by lane.
    const auto limit = [&](double side) {
      return llvm::ConstantFP::get(x->getType(), Scalar::of_real(to, side).real());
    };
    if (is_signed_integer(to)) x = builder.CreateSelect(builder.CreateFCmpUNO(x, x), zero, x);
    x = builder.CreateSelect(builder.CreateFCmpOGT(x, limit(-INFINITY)), x, limit(-INFINITY));
    x = builder.CreateSelect(builder.CreateFCmpOLT(x, limit(INFINITY)), x, limit(INFINITY));
    return builder.CreateTrunc(builder.CreateFPToSI(x, type->getWithNewBitWidth(32)), type);
  }
  if (is_float(from)) {
    return builder.CreateIntrinsic(
        is_signed_integer(to) ? Intrinsic::fptosi_sat : Intrinsic::fptoui_sat, {type, x->getType()},
        {x});
  }
  if (!is_float(to)) return builder.CreateIntCast(x, type, is_signed_integer(from));
  return is_signed_integer(from) ? builder.CreateSIToFP(x, type) : builder.CreateUIToFP(x, type);
}

/// Against a number, one comparison keeps a NaN in `a`, and is the processor's own min or max.
Value* float_extreme(Builder& builder, Op op, Value* a, Value* b) {
  if (llvm::isa<llvm::Constant>(a)) std::swap(a, b);
  Value* takes_b = op == Op::Max ? builder.CreateFCmpOGT(b, a) : builder.CreateFCmpOLT(b, a);
  return builder.CreateSelect(builder.CreateFCmpUNO(b, b), b, builder.CreateSelect(takes_b, b, a));
}

/// LLVM has no intrinsic for erf, so float64 calls the C library lane by lane.
Value* call_erf(Builder& builder, Value* x) {
  const auto erf = builder.GetInsertBlock()->getModule()->getOrInsertFunction(
      "erf", builder.getDoubleTy(), builder.getDoubleTy());
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(x->getType());
  if (vector == nullptr) return builder.CreateCall(erf, {x});
  for (uint64_t lane = 0; lane < vector->getNumElements(); ++lane) {
    x = builder.CreateInsertElement(
        x, builder.CreateCall(erf, {builder.CreateExtractElement(x, lane)}), lane);
  }
  return x;
}

Value* on_floats(Builder& builder, Op op, const std::vector<Value*>& args) {
  Value* a = args.front();
  Value* b = args.back();
  const auto intrinsic = [&](Intrinsic::ID id) {
    return builder.CreateIntrinsic(id, {a->getType()}, args);
  };
  switch (op) {
    case Op::Add: return builder.CreateFAdd(a, b);
    case Op::Sub: return builder.CreateFSub(a, b);
    case Op::Mul: return builder.CreateFMul(a, b);
    case Op::Div: return builder.CreateFDiv(a, b);
    case Op::Mod: return builder.CreateFRem(a, b);
    case Op::Min:
    case Op::Max: return float_extreme(builder, op, a, b);
    case Op::Eq: return builder.CreateFCmpOEQ(a, b);
    case Op::Ne: return builder.CreateFCmpUNE(a, b);
    case Op::Lt: return builder.CreateFCmpOLT(a, b);
    case Op::Le: return builder.CreateFCmpOLE(a, b);
    case Op::Neg: return builder.CreateFNeg(a);
    case Op::Erf: return call_erf(builder, a);
    case Op::Pow: return intrinsic(Intrinsic::pow);
    case Op::Abs: return intrinsic(Intrinsic::fabs);
    case Op::Floor: return intrinsic(Intrinsic::floor);
    case Op::Ceil: return intrinsic(Intrinsic::ceil);
    case Op::Round: return intrinsic(Intrinsic::nearbyint);
    case Op::Sqrt: return intrinsic(Intrinsic::sqrt);
    case Op::Exp: return intrinsic(Intrinsic::exp);
    case Op::Log: return intrinsic(Intrinsic::log);
    case Op::Tanh: return intrinsic(Intrinsic::tanh);
    case Op::Sin: return intrinsic(Intrinsic::sin);
    case Op::Cos: return intrinsic(Intrinsic::cos);
    case Op::Fma: return intrinsic(Intrinsic::fmuladd);
    default: fail("cannot emit {} on floats", name_of(op));
  }
}

/// Rounds towards minus infinity, and never traps.
Value* divide(Builder& builder, Op op, Value* a, Value* b, bool is_signed) {
  const auto number = [&](int64_t value) {
    return llvm::ConstantInt::getSigned(a->getType(), value);
  };
  Value* by_zero = builder.CreateICmpEQ(b, number(0));
  if (!is_signed) {
    Value* safe = builder.CreateSelect(by_zero, number(1), b);
    return op == Op::Div ? builder.CreateUDiv(a, safe) : builder.CreateURem(a, safe);
  }
  Value* negates = builder.CreateICmpEQ(b, number(-1));
  Value* safe = builder.CreateSelect(builder.CreateOr(by_zero, negates), number(1), b);
  Value* rest = builder.CreateSRem(a, safe);
  Value* rounded_up =
      builder.CreateAnd(builder.CreateICmpNE(rest, number(0)),
                        builder.CreateICmpSLT(builder.CreateXor(rest, safe), number(0)));
  if (op == Op::Mod) return builder.CreateSelect(rounded_up, builder.CreateAdd(rest, safe), rest);
  Value* quotient =
      builder.CreateAdd(builder.CreateSDiv(a, safe), builder.CreateSExt(rounded_up, a->getType()));
  return builder.CreateSelect(negates, builder.CreateNeg(a), quotient);
}

Value* on_integers(Builder& builder, Op op, DType type, Value* a, Value* b, bool nonnegative) {
  const bool is_signed = is_signed_integer(type);
  const auto shift = [&] { return builder.CreateAnd(b, size_of(type) * 8 - 1); };
  switch (op) {
    case Op::Add: return builder.CreateAdd(a, b);
    case Op::Sub: return builder.CreateSub(a, b);
    case Op::Mul: return builder.CreateMul(a, b);
    case Op::Div:
    case Op::Mod: return divide(builder, op, a, b, is_signed && !nonnegative);
    case Op::Min:
      return builder.CreateBinaryIntrinsic(is_signed ? Intrinsic::smin : Intrinsic::umin, a, b);
    case Op::Max:
      return builder.CreateBinaryIntrinsic(is_signed ? Intrinsic::smax : Intrinsic::umax, a, b);
    case Op::Eq: return builder.CreateICmpEQ(a, b);
    case Op::Ne: return builder.CreateICmpNE(a, b);
    case Op::Lt: return is_signed ? builder.CreateICmpSLT(a, b) : builder.CreateICmpULT(a, b);
    case Op::Le: return is_signed ? builder.CreateICmpSLE(a, b) : builder.CreateICmpULE(a, b);
    case Op::And: return builder.CreateAnd(a, b);
    case Op::Or: return builder.CreateOr(a, b);
    case Op::Xor: return builder.CreateXor(a, b);
    case Op::Shl: return builder.CreateShl(a, shift());
    case Op::Shr:
      return is_signed ? builder.CreateAShr(a, shift()) : builder.CreateLShr(a, shift());
    case Op::Neg: return builder.CreateNeg(a);
    case Op::Abs:
      return is_signed ? builder.CreateBinaryIntrinsic(Intrinsic::abs, a, builder.getFalse()) : a;
    default: fail("cannot emit {} on integers", name_of(op));
  }
}

}  // namespace

llvm::Type* register_type(llvm::LLVMContext& context, DType type) {
  switch (type) {
    case DType::Bool: return llvm::Type::getInt1Ty(context);
    case DType::F16: return llvm::Type::getHalfTy(context);
    case DType::F32: return llvm::Type::getFloatTy(context);
    case DType::F64: return llvm::Type::getDoubleTy(context);
    default: return llvm::Type::getIntNTy(context, size_of(type) * 8);
  }
}

Value* emit_operation(Builder& builder, Op op, DType result, DType operand,
                      const std::vector<Value*>& args, bool nonnegative) {
  if (op == Op::Select || op == Op::If) return builder.CreateSelect(args[0], args[1], args[2]);
  if (op == Op::Bitcast) {
    return builder.CreateBitCast(
        args[0], args[0]->getType()->getWithNewType(register_type(builder.getContext(), result)));
  }
  if (operand == DType::BF16 || result == DType::BF16)
    fail("bfloat16 must be widened before {}", name_of(op));
  if (op == Op::Cast) return convert(builder, result, operand, args[0]);
  if (is_float(operand)) return on_floats(builder, op, args);
  return on_integers(builder, op, operand, args.front(), args.back(), nonnegative);
}

}  // namespace weft::llvm_codegen
