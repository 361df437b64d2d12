#include "loop/accesses.h"

#include "arith/simplify.h"

namespace weft::loop {
namespace {

/// Whether each iteration has its own copy of a buffer that is declared outside the loop.
bool replicates(const For& loop, Scope scope) {
  return loop.kind == LoopKind::Parallel ||
         (loop.kind == LoopKind::Thread && scope == Scope::Local);
}

/// Thread loops along one axis run on the same threads, so they can have the same variable.
void share_thread_variables(Body& body) {
  std::array<Expr, 3> vars;
  walk(body, [&](Stmt& stmt) {
    auto* loop = stmt.as<For>();
    if (loop == nullptr || loop->kind != LoopKind::Thread) return;
    Expr& var = vars.at(loop->dimension);
    if (!var) var = loop->axis.var;
    substitute(stmt.body, {{std::exchange(loop->axis.var, var), var}});
  });
}

class AccessCollector {
 public:
  AccessCollector(const Allocate& allocation, const std::vector<Axis>& outer_loops)
      : use{allocation.buffer, outer_loops, {}}, scope_(allocation.scope) {}

  void collect(const Body& body, bool is_outermost = false) {
    for (const Stmt& stmt : body) {
      if (is_outermost) {
        ++statement_;
        in_serial_loop_ = stmt.as<For>() != nullptr && stmt.as<For>()->kind == LoopKind::Serial;
      }
      if (const auto* block = stmt.as<Block>()) {
        pinned =
            pinned || block->buffer == use.buffer || !loads_of(block->value(), use.buffer).empty();
      }
      for (const Expr& expr : exprs_of(stmt)) {
        for (const Expr& load : loads_of(expr, use.buffer)) note(load);
      }
      const auto* loop = stmt.as<For>();
      if (loop != nullptr) loops_.push_back(*loop);
      collect(stmt.body);
      if (loop != nullptr) loops_.pop_back();
    }
  }

  ScratchUse use;
  bool pinned = false;

 private:
  void note(const Expr& load) {
    Access access{load.args(), {}, statement_, in_serial_loop_ && !loops_.empty()};
    std::vector<Expr> replicating;
    for (const For& loop : loops_) {
      if (!replicates(loop, scope_)) {
        access.inner_loops.push_back(loop.axis);
        continue;
      }
      replicating.push_back(loop.axis.var);
      const auto known = std::ranges::find(use.outer_loops, loop.axis.var, &Axis::var);
      if (known == use.outer_loops.end()) {
        use.outer_loops.push_back(loop.axis);
      } else if (known->extent != loop.axis.extent) {
        known->extent = max(known->extent, loop.axis.extent);
      }
    }
    // An origin in terms of a thread means nothing to an access outside that thread's loop.
    if (use.accesses.empty()) replicating_ = replicating;
    pinned = pinned || replicating != replicating_;
    use.accesses.push_back(std::move(access));
  }

  Scope scope_;
  size_t statement_ = 0;
  bool in_serial_loop_ = false;
  std::vector<For> loops_;
  std::vector<Expr> replicating_;
};

void shrink_in(Body& body, const std::vector<Axis>& outer_loops,
               const std::function<Window(const ScratchUse&)>& choose) {
  for (Stmt& stmt : body) {
    const auto* loop = stmt.as<For>();
    shrink_in(stmt.body, loop != nullptr ? concatenated(outer_loops, {loop->axis}) : outer_loops,
              choose);
    const auto* allocate = stmt.as<Allocate>();
    if (allocate == nullptr || allocate->scope == Scope::Tile) continue;

    AccessCollector collector(*allocate, outer_loops);
    collector.collect(body, true);
    const ScratchUse& use = collector.use;
    if (collector.pinned || use.accesses.empty()) continue;
    const Window window = choose(use);
    if (window.shape == use.buffer.shape()) continue;
    const Buffer smaller(use.buffer.name(), use.buffer.type(), window.shape);
    replace_buffer(body, use.buffer, smaller, [&](std::vector<Expr> indices) {
      for (size_t axis = 0; axis < indices.size(); ++axis) {
        if (window.origin[axis] != 0) indices[axis] = simplify(indices[axis] - window.origin[axis]);
      }
      if (const auto axis = window.ring_axis) indices[*axis] = indices[*axis] % window.shape[*axis];
      return indices;
    });
  }
}

}  // namespace

void shrink_scratch(Kernel& kernel, const std::function<Window(const ScratchUse&)>& choose) {
  share_thread_variables(kernel.body);
  shrink_in(kernel.body, {}, choose);
}

}  // namespace weft::loop
