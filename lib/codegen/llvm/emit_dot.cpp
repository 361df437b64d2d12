/// Finds the sums of byte products that x86 has one instruction for.
#include <llvm/IR/IntrinsicsX86.h>

#include "arith/visit.h"
#include "codegen/llvm/emit.h"

namespace weft::llvm_codegen {
namespace {

void collect_terms(const Expr& sum, std::vector<Expr>& terms) {
  if (!sum.is(Op::Add)) return terms.push_back(sum);
  for (const Expr& operand : sum.args()) collect_terms(operand, terms);
}

}  // namespace

/// Matches c + (a[i] * b[j + n * lane] + a[i + 1] * b[j + n * lane + 1] + ...), with n terms.
llvm::Value* ExprEmitter::emit_dot(const Expr& sum) {
  if (!lane_ || sum.type() != DType::I32 || tail_ != nullptr || guard_ != nullptr ||
      target_.architecture != "x86_64" || lanes_ != target_.lanes(DType::I32))
    return nullptr;
  std::vector<Expr> terms;
  collect_terms(sum.arg(1), terms);
  const int64_t count = std::ssize(terms);
  if ((count != 2 && !(count == 4 && target_.has("avx512vnni"))) || !terms[0].is(Op::Mul))
    return nullptr;
  const Expr a = without_cast(terms[0].arg(0));
  const Expr b = without_cast(terms[0].arg(1));
  if (!a.is(Op::Load) || !b.is(Op::Load) || a.type() != (count == 2 ? DType::I16 : DType::U8) ||
      b.type() != DType::I8 || uses(a, lane_))
    return nullptr;
  const Expr start = facts_(substitute(offset_of(b), {{lane_, 0}}));
  for (int64_t index = 0; index < count; ++index) {
    const Expr expected = cast(DType::I32, a.buffer()({offset_of(a) + index})) *
                          cast(DType::I32, b.buffer()({start + lane_ * count + index}));
    if (facts_(terms[index]) != facts_(expected)) return nullptr;
  }

  const auto vector_of = [&](int bits, int64_t length) {
    return llvm::FixedVectorType::get(builder_.getIntNTy(bits), length);
  };
  llvm::Value* left = splat(builder_.CreateAlignedLoad(
      builder_.getInt32Ty(), base_address(a.buffer(), Polynomial(offset_of(a))), llvm::Align(1)));
  llvm::Value* right = builder_.CreateAlignedLoad(
      vector_of(8, lanes_ * count), base_address(b.buffer(), Polynomial(start)), llvm::Align(1));
  llvm::Value* before = splat(value_of(sum.arg(0)));
  const auto call = [&](llvm::Intrinsic::ID id, std::vector<llvm::Value*> args) {
    llvm::FunctionType* type = llvm::Intrinsic::getType(builder_.getContext(), id);
    for (unsigned index = 0; index < args.size(); ++index)
      args[index] = builder_.CreateBitCast(args[index], type->getParamType(index));
    return builder_.CreateIntrinsic(id, args);
  };
  if (count == 4) return call(llvm::Intrinsic::x86_avx512_vpdpbusd_512, {before, left, right});
  const llvm::Intrinsic::ID pairs = lanes_ == 16  ? llvm::Intrinsic::x86_avx512_pmaddw_d_512
                                    : lanes_ == 8 ? llvm::Intrinsic::x86_avx2_pmadd_wd
                                                  : llvm::Intrinsic::x86_sse2_pmadd_wd;
  return builder_.CreateAdd(
      before, call(pairs, {left, builder_.CreateSExt(right, vector_of(16, lanes_ * count))}));
}

}  // namespace weft::llvm_codegen
