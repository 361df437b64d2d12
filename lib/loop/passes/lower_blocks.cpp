#include "arith/visit.h"
#include "loop/passes/passes.h"
#include "loop/thread_privacy.h"

namespace weft::loop {
namespace {

Store update_of(const Block& block, bool across_lanes) {
  const Expr target = block.target();
  const Expr value = block.value();
  const Op combiner = block.formula.combiner;
  if (block.formula.reduce_axes.empty()) return {target, value};
  if (combiner == Op::Add && value.is(Op::Mul) && is_float(value.type()) && !across_lanes) {
    return {target, Expr::make(Op::Fma, {value.arg(0), value.arg(1), target})};
  }
  return {target, Expr::make(combiner, {target, value})};
}

/// A reduction whose first store has yet to be placed, wrapped in the spatial loops left so far.
struct Start {
  Buffer buffer;
  std::vector<Expr> reduce_bindings;
  Body body;
};

/// Lowers the blocks of `body`, and returns the starts that belong outside one of `outer`.
std::vector<Start> lower(Body& body, std::vector<const For*>& outer) {
  std::vector<Start> pending;
  Body result;
  for (Stmt& stmt : body) {
    std::vector<Start> starts;
    if (const auto* found = stmt.as<Block>()) {
      const Block block = *found;
      const bool across_lanes =
          !outer.empty() && outer.back()->reduces &&
          (outer.back()->kind == LoopKind::Vectorized || outer.back()->kind == LoopKind::Thread);
      stmt.node = update_of(block, across_lanes);
      if (!block.formula.reduce_axes.empty()) {
        const Expr identity = identity_of(block.formula.combiner, block.buffer.type());
        starts.push_back(
            {block.buffer,
             {block.bindings.begin() + std::ssize(block.formula.axes), block.bindings.end()},
             {{Store{block.target(), identity}}}});
      }
    }
    const auto* loop = stmt.as<For>();
    if (loop != nullptr) outer.push_back(loop);
    if (!stmt.body.empty()) starts = lower(stmt.body, outer);
    if (loop != nullptr) outer.pop_back();

    for (Start& start : starts) {
      const auto is_own_reduction = [&](const For* candidate) {
        return candidate->reduces &&
               std::ranges::any_of(start.reduce_bindings, [&](const Expr& binding) {
                 return uses(binding, candidate->axis.var);
               });
      };
      if (stmt.as<If>() || (loop != nullptr && !loop->reduces))
        start.body = {{stmt.node, start.body}};
      if (std::ranges::any_of(outer, is_own_reduction)) {
        pending.push_back(std::move(start));
      } else {
        std::ranges::move(start.body, std::back_inserter(result));
      }
    }
    result.push_back(std::move(stmt));
  }
  body = std::move(result);
  return pending;
}

}  // namespace

void lower_blocks(Kernel& kernel) {
  share_between_threads(kernel);
  std::vector<const For*> outer;
  lower(kernel.body, outer);
}

}  // namespace weft::loop
