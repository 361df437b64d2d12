#include "arith/simplify.h"
#include "loop/passes/passes.h"

namespace weft::loop {
namespace {

Body unrolled(Body body, Simplifier& simplify, bool vectors_too) {
  Body result;
  for (Stmt& stmt : body) {
    const auto* loop = stmt.as<For>();
    if (loop != nullptr) simplify.bind(loop->axis);
    stmt.body = unrolled(std::move(stmt.body), simplify, vectors_too);
    if (loop == nullptr || !(loop->kind == LoopKind::Unrolled ||
                             (vectors_too && loop->kind == LoopKind::Vectorized))) {
      result.push_back(std::move(stmt));
      continue;
    }
    const Range extent = simplify.range_of(loop->axis.extent);
    for (int64_t index = 0; index < extent.max; ++index) {
      Body copy = stmt.body;
      substitute(copy, {{loop->axis.var, index}});
      if (index >= extent.min) copy = single({If{lt(index, loop->axis.extent)}, std::move(copy)});
      splice(result, std::move(copy));
    }
  }
  return result;
}

}  // namespace

void unroll_loops(Kernel& kernel, const Target& target) {
  Simplifier simplify;
  kernel.body = unrolled(std::move(kernel.body), simplify, target.is_gpu());
}

}  // namespace weft::loop
