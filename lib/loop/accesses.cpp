#include "loop/accesses.h"

#include "arith/simplify.h"

namespace weft::loop {
namespace {

void collect_accesses(const Body& body, std::vector<Axis>& loops, ScratchUse& use, bool& pinned) {
  for (const Stmt& stmt : body) {
    std::vector<Expr> exprs = exprs_of(stmt);
    if (const auto* block = stmt.as<Block>()) {
      pinned =
          pinned || block->buffer == use.buffer || !loads_of(block->value(), use.buffer).empty();
    }
    for (const Expr& expr : exprs) {
      for (const Expr& load : loads_of(expr, use.buffer))
        use.accesses.push_back({load.args(), loops});
    }
    const auto* loop = stmt.as<For>();
    if (loop != nullptr) loops.push_back(loop->axis);
    collect_accesses(stmt.body, loops, use, pinned);
    if (loop != nullptr) loops.pop_back();
  }
}

void shrink_in(Body& body, const std::vector<Axis>& outer_loops,
               const std::function<Window(const ScratchUse&)>& choose) {
  for (Stmt& stmt : body) {
    const auto* loop = stmt.as<For>();
    shrink_in(stmt.body, loop != nullptr ? concatenated(outer_loops, {loop->axis}) : outer_loops,
              choose);
    const auto* allocate = stmt.as<Allocate>();
    if (allocate == nullptr || allocate->scope == Scope::Tile) continue;

    ScratchUse use{allocate->buffer, outer_loops, {}};
    std::vector<Axis> inner_loops;
    bool pinned = false;
    collect_accesses(body, inner_loops, use, pinned);
    if (pinned || use.accesses.empty()) continue;
    const Window window = choose(use);
    if (window.shape == use.buffer.shape()) continue;
    const Buffer smaller(use.buffer.name(), use.buffer.type(), window.shape);
    replace_buffer(body, use.buffer, smaller, [&](std::vector<Expr> indices) {
      for (size_t axis = 0; axis < indices.size(); ++axis) {
        if (window.origin[axis] != 0) indices[axis] = simplify(indices[axis] - window.origin[axis]);
      }
      return indices;
    });
  }
}

}  // namespace

void shrink_scratch(Kernel& kernel, const std::function<Window(const ScratchUse&)>& choose) {
  shrink_in(kernel.body, {}, choose);
}

}  // namespace weft::loop
