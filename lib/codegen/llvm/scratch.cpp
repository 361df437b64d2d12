#include "arith/simplify.h"
#include "base/artifact.h"
#include "codegen/llvm/codegen.h"

namespace weft::llvm_codegen {

ScratchPlan plan_scratch(const loop::Kernel& kernel) {
  constexpr int64_t kMostStackBytes = 4096;
  ScratchPlan plan;
  loop::walk(kernel.body, [&](const loop::Stmt& stmt) {
    const auto* allocate = stmt.as<loop::Allocate>();
    if (allocate == nullptr || allocate->scope == loop::Scope::Tile) return;
    const Expr bytes =
        simplify(product(allocate->buffer.shape()) * size_of(allocate->buffer.type()));
    if (bytes.as_integer().value_or(INT64_MAX) <= kMostStackBytes) return;
    if (!plan.offsets.emplace(allocate->buffer, plan.bytes).second) return;
    plan.bytes = simplify(plan.bytes +
                          ceil_div(bytes, artifact::kTensorAlignment) * artifact::kTensorAlignment);
  });
  return plan;
}

}  // namespace weft::llvm_codegen
