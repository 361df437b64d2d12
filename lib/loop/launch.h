/// How a kernel divides into workgroups and threads. On a CPU, a workgroup is a task.
#pragma once

#include "base/dim3.h"
#include "loop/ir.h"

namespace weft::loop {

/// The parallel loops that a kernel starts with.
struct Grid {
  explicit Grid(const Kernel& kernel);

  /// Along x, y and z. A missing one has extent 1.
  std::array<Axis, 3> axes;
  /// What each workgroup runs.
  Body body;

  Expr volume() const;
  /// The loops' variables for the workgroup with the given number. x varies fastest.
  std::unordered_map<Expr, Expr> position_of(const Expr& number) const;
};

/// The most iterations of any thread loop along each axis.
Dim3 workgroup_size(const Kernel& kernel);

bool is_thread_loop(const Stmt& stmt);
bool holds_thread_loop(const Stmt& stmt);
/// Whether a statement is, or holds, work for all threads: a thread loop, or a tile operation
/// outside one.
bool needs_all_threads(const Stmt& stmt);

/// What the host needs to launch a kernel, whose arguments are its parameters and then `scalars`.
struct Launch {
  explicit Launch(const Kernel& kernel);

  std::vector<Expr> scalars;
  Shape grid;
  Expr scratch_bytes = 0;
  /// Conditions on symbols without which the code would be wrong.
  std::vector<Expr> size_limits;
};

}  // namespace weft::loop
