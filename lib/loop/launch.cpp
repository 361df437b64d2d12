#include "loop/launch.h"

#include "arith/simplify.h"

namespace weft::loop {

Grid::Grid(const Kernel& kernel) : body(kernel.body) {
  for (Axis& axis : axes) axis = {Expr::var("group"), 1};
  const auto is_allocation = [](const Stmt& stmt) { return stmt.as<Allocate>() != nullptr; };
  while (!body.empty() && std::all_of(body.begin(), body.end() - 1, is_allocation)) {
    const For* loop = body.back().as<For>();
    if (loop == nullptr || loop->kind != LoopKind::Parallel) break;
    axes.at(loop->dimension) = loop->axis;
    Body inner = std::move(body.back().body);
    body.pop_back();
    splice(body, std::move(inner));
  }
  walk(body, [&](const Stmt& stmt) {
    const For* loop = stmt.as<For>();
    if (loop != nullptr && loop->kind == LoopKind::Parallel)
      fail("the parallel loop {} is not the whole kernel", loop->axis.var);
  });
  if (!collect(volume(), Op::Var).empty() || volume().reads_memory())
    fail("the grid's extents must be made of numbers and symbols");
}

Expr Grid::volume() const { return axes[0].extent * axes[1].extent * axes[2].extent; }

ExprMap Grid::position_of(const Expr& number) const {
  std::vector<Axis> slowest_first(axes.rbegin(), axes.rend());
  std::erase_if(slowest_first, [](const Axis& axis) { return axis.extent == 1; });
  ExprMap position =
      zip_map(vars_of(slowest_first), unflatten_index(number, extents_of(slowest_first)));
  for (const Axis& axis : axes) position.emplace(axis.var, 0);
  return position;
}

Dim3 workgroup_size(const Kernel& kernel) {
  Dim3 size;
  Simplifier simplify;
  walk(kernel.body, [&](const Stmt& stmt) {
    const For* loop = stmt.as<For>();
    if (is_thread_loop(stmt))
      size[loop->dimension] =
          std::max(size[loop->dimension], simplify.range_of(loop->axis.extent).max);
    if (loop != nullptr) simplify.bind(loop->axis);
  });
  return size;
}

bool is_thread_loop(const Stmt& stmt) {
  return stmt.as<For>() != nullptr && stmt.as<For>()->kind == LoopKind::Thread;
}

bool holds_thread_loop(const Stmt& stmt) {
  return is_thread_loop(stmt) || std::ranges::any_of(stmt.body, holds_thread_loop);
}

bool needs_all_threads(const Stmt& stmt) {
  return is_thread_loop(stmt) || stmt.as<Tile>() != nullptr ||
         std::ranges::any_of(stmt.body, needs_all_threads);
}

Launch::Launch(const Kernel& kernel)
    : scalars(symbols_of(kernel)), grid(mapped(Grid(kernel).axes, &Axis::extent)) {}

}  // namespace weft::loop
