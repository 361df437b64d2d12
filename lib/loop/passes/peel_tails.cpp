#include "arith/simplify.h"
#include "arith/visit.h"
#include "loop/passes/passes.h"

namespace weft::loop {
namespace {

/// Guards and vector extents that depend on the loop's variable.
int64_t count_masks(const Body& body, const Expr& var, Simplifier simplify) {
  int64_t count = 0;
  walk(body, [&](const Stmt& stmt) {
    const auto* loop = stmt.as<For>();
    if (loop != nullptr) simplify.bind(loop->axis);
    for (const Expr& expr : exprs_of(stmt)) {
      const Expr plain = simplify(expr);
      if (stmt.as<Store>() == nullptr) count += uses(plain, var) ? 1 : 0;
      count += std::ranges::count_if(collect(plain, Op::If),
                                     [&](const Expr& choice) { return uses(choice.arg(0), var); });
    }
  });
  return count;
}

/// Whether a loop is the last before vectors, and small enough to have twice.
bool is_innermost(const Stmt& stmt) {
  constexpr int64_t kMostStores = 8;
  int64_t stores = 0;
  bool is_plain = true;
  walk(stmt.body, [&](const Stmt& inner) {
    stores += inner.as<Store>() != nullptr ? 1 : 0;
    is_plain = is_plain && (inner.as<Store>() || inner.as<If>() ||
                            (inner.as<For>() && inner.as<For>()->kind == LoopKind::Vectorized));
  });
  return stmt.as<For>() && stmt.as<For>()->kind == LoopKind::Serial && is_plain &&
         stores <= kMostStores;
}

void peel(Body& body, const std::vector<Axis>& outer) {
  Body result;
  for (Stmt& stmt : body) {
    auto* loop = stmt.as<For>();
    if (!is_innermost(stmt)) {
      peel(stmt.body, loop != nullptr ? concatenated(outer, {loop->axis}) : outer);
      result.push_back(std::move(stmt));
      continue;
    }
    const Axis all = loop->axis;
    const Axis most{all.var, all.extent - 1};
    const auto masks = [&](const Axis& axis) {
      return count_masks(stmt.body, all.var, Simplifier(concatenated(outer, {axis})));
    };
    if (all.extent.reads_memory() || masks(most) >= masks(all)) {
      result.push_back(std::move(stmt));
      continue;
    }
    Stmt last{If{lt(0, all.extent)}, stmt.body};
    substitute(last.body, {{all.var, most.extent}});
    // A variable of its own, since other loops may have this one with its old extent.
    loop->axis = {Expr::var(all.var.name()), most.extent};
    substitute(stmt.body, {{all.var, loop->axis.var}});
    result.push_back(std::move(stmt));
    result.push_back(std::move(last));
  }
  body = std::move(result);
}

}  // namespace

void peel_tails(Kernel& kernel, const Target& target) {
  if (!target.is_gpu()) peel(kernel.body, {});
}

}  // namespace weft::loop
