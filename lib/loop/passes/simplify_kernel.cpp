#include "arith/math.h"
#include "arith/simplify.h"
#include "arith/visit.h"
#include "loop/launch.h"
#include "loop/passes/passes.h"

namespace weft::loop {
namespace {

/// Whether a loop holds nothing but a branch that goes the same way in every iteration.
bool has_fixed_guard(const Stmt& stmt) {
  const For* loop = stmt.as<For>();
  const If* branch = stmt.body.size() == 1 ? stmt.body.front().as<If>() : nullptr;
  return loop != nullptr && branch != nullptr && loop->axis.extent != 1 &&
         (loop->kind == LoopKind::Serial || loop->kind == LoopKind::Vectorized) &&
         !branch->condition.reads_memory() && !uses(branch->condition, loop->axis.var);
}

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
    if (has_fixed_guard(stmt)) std::swap(stmt.node, stmt.body.front().node);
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
  if (!target.is_gpu() && target.has("fma")) rewrite_exprs(kernel.body, expand_quantization);
  rewrite_exprs(kernel.body, [&](const Expr& expr) { return expand_math(expr, target.is_gpu()); });
}

}  // namespace weft::loop
