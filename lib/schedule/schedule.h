/// Schedule primitives. Each rearranges the loops of a kernel without changing its result, or
/// throws an Error that names the loop and the reason. A block goes by the buffer that it writes,
/// and a loop by its variable.
#pragma once

#include "arith/simplify.h"
#include "loop/ir.h"

namespace weft::schedule {

using Loop = Expr;

struct SplitLoops {
  Loop outer;
  Loop inner;
};

class Schedule {
 public:
  explicit Schedule(loop::Kernel& kernel) : kernel_(kernel) {}

  const loop::Kernel& kernel() const { return kernel_; }
  /// In program order.
  std::vector<Buffer> blocks() const;
  Formula formula(const Buffer& block) const;
  /// How many blocks read a buffer.
  int64_t readers(const Buffer& buffer) const;
  /// The loops around a block, outermost first.
  std::vector<Loop> loops(const Buffer& block) const;
  /// The innermost loop that moves the given axis of a block. Reduce axes follow spatial ones.
  Loop loop_of(const Buffer& block, size_t axis) const;
  Expr extent(const Loop& loop) const;
  /// Whether a loop has few enough iterations to be unrolled or vectorized.
  bool is_short(const Loop& loop) const;
  /// The most iterations of a short loop, and the typical number of any other.
  int64_t size(const Loop& loop) const;

  /// Makes two loops of one. The inner one is cut short in the last iteration of the outer.
  SplitLoops split(const Loop& loop, int64_t factor);
  /// Makes one loop of several, each directly inside the one before.
  Loop fuse(const std::vector<Loop>& loops);
  /// Puts these loops of one perfect nest in the given order. Others keep their places.
  void reorder(const std::vector<Loop>& order);

  void parallel(const Loop& loop);
  void vectorize(const Loop& loop);
  void unroll(const Loop& loop);

  /// Moves a consumer to the end of `loop`, where it computes what its producers there have just
  /// made possible. Scratch that is then used only within the loop is allocated in it.
  void compute_at(const Buffer& consumer, const Loop& loop);
  /// Makes an unscheduled block write new scratch, which it returns, and adds a block to copy that.
  Buffer cache_write(const Buffer& block);
  /// Makes an unscheduled reduction keep `lanes` partial results along its last reduce axis, in a
  /// new block that it returns. The old block combines them.
  Buffer rfactor(const Buffer& block, int64_t lanes);

  /// Replaces the three innermost loops of a contraction, over rows, columns and the reduction in
  /// that order, by operations on the register tile that the block names.
  void tensorize(const Buffer& block);
  /// During each iteration of `loop`, prefetches the stretch of `buffer` that the next one reads,
  /// spread evenly over the inner loops.
  void prefetch(const Buffer& buffer, const Loop& loop);

 private:
  /// The statements from the top of the kernel down to one of interest.
  using Path = std::vector<loop::Stmt*>;

  Path find(const std::function<bool(const loop::Stmt&)>& wanted) const;
  Path path_to(const Buffer& block) const;
  Path path_to(const Loop& loop) const;
  static std::vector<loop::For> loops_on(const Path& path);
  static Simplifier simplifier_for(const Path& path);
  /// Puts `replacement` in the place of the statement at `depth` on the path.
  void replace(const Path& path, size_t depth, loop::Body replacement);
  /// The depth of the outermost statement that holds nothing but the end of the path.
  static size_t own_depth(const Path& path);
  Path path_to_unscheduled(const Buffer& block, std::string_view primitive) const;

  int64_t most_iterations(const Loop& loop) const;
  void mark(const Loop& loop, loop::LoopKind kind);
  void check_reads(const Buffer& consumer) const;
  void sink_allocations(const Loop& loop);

  loop::Kernel& kernel_;
};

}  // namespace weft::schedule
