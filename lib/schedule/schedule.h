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
  /// The primitives applied so far, one line of a trace each.
  const std::vector<std::string>& steps() const { return steps_; }
  /// Whether the kernel is as the graph made it: each block alone in one serial loop for each axis.
  bool is_fresh() const;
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

  /// Spreads a loop over an axis of the grid or of the workgroup. A reduction over threads must
  /// hold nothing but its block.
  void bind(const Loop& loop, loop::LoopKind kind, size_t dimension = 0);
  void parallel(const Loop& loop);
  /// Has each iteration fetch the inputs that the next one stages.
  void pipeline(const Loop& loop);
  void vectorize(const Loop& loop);
  void unroll(const Loop& loop);

  /// Moves a block into `loop`. A producer goes before its readers there, and computes what one
  /// iteration needs. A consumer goes to the end, and computes what its producers have just made
  /// possible. Scratch that is then used only within the loop is allocated in it.
  void compute_at(const Buffer& block, const Loop& loop);
  /// Puts a map's formula in the place of its loads. The block goes, unless it is an output.
  void compute_inline(const Buffer& block);
  /// Makes an unscheduled block read one operand (a side of a contraction, or else a load) from a
  /// copy, which it returns. The copy has those of the block's axes that it needs.
  Buffer cache_read(const Buffer& block, size_t operand, loop::Scope scope);
  /// Makes a tiled contraction read an operand from whole tiles, which each iteration of `loop`
  /// fills as far as it needs. Returns their block.
  Buffer stage_tiles(const Buffer& block, size_t operand, const Loop& loop);
  /// Stores a scratch block's axes in another order: new axis i is old axis order[i].
  Buffer transform_layout(const Buffer& block, const std::vector<size_t>& order);
  /// Rounds each extent of an unscheduled block up to a multiple. Returns the larger block.
  Buffer pad(const Buffer& block, const std::vector<int64_t>& multiples);
  void set_scope(const Buffer& buffer, loop::Scope scope);
  /// Makes an unscheduled block write new scratch, which it returns, and adds a block to copy that.
  Buffer cache_write(const Buffer& block);
  /// Makes an unscheduled reduction keep `lanes` partial results along its last reduce axis, in a
  /// new block that it returns. The old block combines them.
  Buffer rfactor(const Buffer& block, int64_t lanes);

  /// Replaces the three innermost loops of a contraction, over rows, columns and the reduction in
  /// that order, by operations on the register tile that the block names.
  void tensorize(const Buffer& block);
  /// Has a tensorized contraction store its tile in pieces: each iteration of `loop`, which walks
  /// the tile's rows in the block that reads it, gets just the rows that it needs.
  void store_tile_at(const Buffer& block, const Loop& loop);
  /// During each iteration of `loop`, prefetches the stretch of `buffer` that the next one reads,
  /// spread evenly over the inner loops.
  void prefetch(const Buffer& buffer, const Loop& loop);
  /// Spreads over the iterations of `loop` prefetches for the rows of `buffer` that the block after
  /// it reads or writes.
  void prefetch_epilogue(const Buffer& buffer, const Loop& loop);

 private:
  /// Lives as long as a primitive runs. It notes the step, or undoes it if the primitive throws.
  class Step {
   public:
    template <class... Args>
    Step(Schedule& schedule, std::string_view name, const Args&... args)
        : schedule_(schedule), before_(schedule.kernel_.body) {
      schedule.steps_.push_back(
          fmt::format("{}({})", name, fmt::join(std::array{schedule.spell(args)...}, ", ")));
    }
    Step(const Step&) = delete;
    Step& operator=(const Step&) = delete;
    ~Step() {
      if (std::uncaught_exceptions() == exceptions_) return;
      schedule_.kernel_.body = std::move(before_);
      schedule_.steps_.pop_back();
    }

   private:
    Schedule& schedule_;
    loop::Body before_;
    int exceptions_ = std::uncaught_exceptions();
  };

  std::string spell(const Loop& loop) const;
  std::string spell(const Buffer& buffer) const;
  static std::string spell(loop::LoopKind kind);
  static std::string spell(loop::Scope scope);
  static std::string spell(std::integral auto number) { return fmt::to_string(number); }
  template <class Item>
  std::string spell(const std::vector<Item>& items) const {
    return fmt::format(
        "[{}]",
        fmt::join(mapped(items, [&](const Item& item) { return this->spell(item); }), ", "));
  }
  /// The statements from the top of the kernel down to one of interest.
  using Path = std::vector<loop::Stmt*>;

  Path find(const std::function<bool(const loop::Stmt&)>& wanted) const;
  Path path_to(const Buffer& block) const;
  Path path_to(const Loop& loop) const;
  Path path_to_allocation(const Buffer& buffer) const;
  static std::vector<loop::For> loops_on(const Path& path);
  static Simplifier simplifier_for(const Path& path);
  /// Puts `replacement` in the place of the statement at `depth` on the path.
  void replace(const Path& path, size_t depth, loop::Body replacement);
  /// The depth of the outermost statement that holds nothing but the end of the path.
  static size_t own_depth(const Path& path);
  Path path_to_unscheduled(const Buffer& block, std::string_view primitive) const;

  int64_t most_iterations(const Loop& loop) const;
  void mark(const Loop& loop, loop::LoopKind kind);
  void bind_loop(const Loop& loop, loop::LoopKind kind, size_t dimension);
  void move_consumer(const Buffer& consumer, const Loop& loop);
  void move_producer(const Buffer& producer, const Loop& loop);
  void check_reads(const Buffer& consumer) const;
  void sink_allocations(const Loop& loop);

  loop::Kernel& kernel_;
  std::vector<std::string> steps_;
};

}  // namespace weft::schedule
