#include "arith/math.h"
#include "arith/simplify.h"
#include "loop/launch.h"
#include "loop/passes/passes.h"

namespace weft::loop {
namespace {

Body simplified(Body body, Simplifier& simplify, bool in_tile) {
  Body result;
  for (Stmt& stmt : body) {
    // A block's bindings say which loops are its own, so they stay as they are.
    if (stmt.as<Block>() == nullptr) {
      for (Expr* field : exprs_of(stmt)) *field = simplify(*field);
    }
    Expr repeats;  // How often the body runs.
    if (const auto* loop = stmt.as<For>()) {
      simplify.bind(loop->axis);
      repeats = loop->axis.extent;
    } else if (const auto* branch = stmt.as<If>()) {
      repeats = cast(DType::I64, branch->condition);
    }
    if (repeats && simplify.range_of(repeats).max <= 0) continue;
    stmt.body = simplified(std::move(stmt.body), simplify, in_tile || stmt.as<Tile>() != nullptr);
    if (repeats && stmt.body.empty()) continue;
    const auto* branch = stmt.as<If>();
    if (branch != nullptr && !result.empty() && result.back().node == stmt.node &&
        !branch->condition.reads_memory()) {
      splice(result.back().body, std::move(stmt.body));
    } else if (repeats == 1 && !in_tile && !is_thread_loop(stmt)) {
      if (const auto* loop = stmt.as<For>()) substitute(stmt.body, {{loop->axis.var, 0}});
      splice(result, std::move(stmt.body));
    } else {
      result.push_back(std::move(stmt));
    }
  }
  return result;
}

}  // namespace

void simplify_kernel(Kernel& kernel) {
  Simplifier simplify;
  kernel.body = simplified(std::move(kernel.body), simplify, false);
}

void expand_kernel_math(Kernel& kernel, const Target& target) {
  if (target.is_gpu()) rewrite_exprs(kernel.body, expand_gpu_math);
  if (!target.is_gpu() && target.has("avx512f")) rewrite_exprs(kernel.body, expand_quantization);
  rewrite_exprs(kernel.body, expand_math);
}

}  // namespace weft::loop
