#include "schedule/rules/gpu.h"

#include <numeric>

#include "schedule/rules/stages.h"
#include "target/gpu.h"

namespace weft::schedule {
namespace {

using loop::LoopKind;
using loop::Scope;

constexpr int64_t kMostUnrolledSteps = 16;

/// Has all threads fill a tile of shared memory, in vectors along the axis that is contiguous.
void stage_operand(Schedule& schedule, const Buffer& tile, int64_t threads) {
  const Formula copy = schedule.formula(tile);
  const std::vector<Loop> all = schedule.loops(tile);
  std::vector<Loop> own(all.end() - std::ssize(copy.axes), all.end());
  if (own.empty()) return;
  const std::vector<Expr> loads = collect(copy.value, Op::Load);
  size_t along = own.size() - 1;
  for (size_t axis = 0; axis < own.size() && !loads.empty(); ++axis) {
    if (schedule.size(own[axis]) > 1 && copy.stride(loads.back(), copy.axes[axis]) == Expr(1))
      along = axis;
  }
  const auto [vectors, lanes] = schedule.split(own[along], kGpuVector);
  own.erase(own.begin() + static_cast<ptrdiff_t>(along));
  own.push_back(vectors);
  schedule.reorder(concatenated(own, {lanes}));
  const auto [rounds, thread] = schedule.split(schedule.fuse(own), threads);
  if (!uses(schedule.extent(thread), rounds)) schedule.reorder({thread, rounds});
  schedule.vectorize(lanes);
  schedule.unroll(rounds);
  schedule.bind(thread, LoopKind::Thread);
}

/// Gives each thread some rows by one vector of a workgroup's tile, for all of `steps`.
void spread_tile(Schedule& schedule, const Loop& rows, const Loop& columns,
                 const std::vector<Loop>& steps, int64_t rows_each) {
  const SplitLoops m = schedule.split(rows, rows_each);
  const SplitLoops n = schedule.split(columns, kGpuVector);
  schedule.reorder(concatenated(concatenated({m.outer, n.outer}, steps), {m.inner, n.inner}));
  schedule.vectorize(n.inner);
  for (const Loop& loop : concatenated(steps, {m.inner})) schedule.unroll(loop);
  schedule.bind(schedule.fuse({m.outer, n.outer}), LoopKind::Thread);
}

/// A matrix product or convolution. At each step a workgroup stages a tile of both operands in
/// shared memory, and each thread adds to the sums in its registers while the next tiles are on
/// their way.
bool schedule_contraction(Schedule& schedule, const GpuCapabilities& gpu) {
  const Formula formula = schedule.formula(schedule.blocks().front());
  const auto stage = formula.tile ? as_one_stage(schedule) : std::nullopt;
  if (!stage) return false;
  const TileShape tile = *formula.tile;
  const size_t row_axis = formula.row_axis();
  const size_t column_axis = formula.axes.size() - 1;

  std::vector<int64_t> multiples(formula.all_axes().size(), 1);
  multiples[row_axis] = tile.m;
  multiples[column_axis] = tile.n;
  multiples.back() = tile.k;
  const Buffer sums = schedule.pad(stage->block, multiples);
  const Buffer left = schedule.cache_read(sums, 0, Scope::Shared);
  Buffer right = schedule.cache_read(sums, 1, Scope::Shared);
  // The columns go last, behind the reduction, so that a thread's four are one vector.
  const std::vector<Expr> at = loads_of(schedule.formula(sums).value, right).front().args();
  std::vector<size_t> order(at.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_partition(order,
                                [&](size_t axis) { return at[axis] != formula.axes.back().var; });
  right = schedule.transform_layout(right, order);

  const std::vector<Loop> loops = schedule.loops(sums);
  const SplitLoops m = schedule.split(loops[row_axis], tile.m);
  const SplitLoops n = schedule.split(loops[column_axis], tile.n);
  const SplitLoops k = schedule.split(loops.back(), tile.k);
  std::vector<Loop> grid(loops.begin(), loops.begin() + static_cast<ptrdiff_t>(column_axis));
  std::erase(grid, loops[row_axis]);
  grid = concatenated(grid, {n.outer, m.outer});
  const auto steps =
      concatenated<Loop>({loops.begin() + std::ssize(formula.axes), loops.end() - 1}, {k.outer});
  schedule.reorder(concatenated(concatenated(grid, steps), {m.inner, n.inner, k.inner}));
  schedule.compute_at(stage->epilogue, grid.back());

  const int64_t vectors = tile.m * tile.n / kGpuVector;
  const int64_t rows_each =
      std::max(vectors / most_threads(gpu),
               std::clamp<int64_t>(vectors / 64, 1, std::min<int64_t>(tile.m, 4)));
  const Loop step = schedule.fuse(steps);
  for (const Buffer& operand : {left, right}) {
    schedule.compute_at(operand, step);
    stage_operand(schedule, operand, std::max<int64_t>(vectors / rows_each, 64));
  }
  spread_tile(schedule, m.inner, n.inner, {k.inner}, rows_each);
  spread_tile(schedule, schedule.loop_of(stage->epilogue, row_axis),
              schedule.loop_of(stage->epilogue, column_axis), {}, rows_each);
  schedule.pipeline(step);
  schedule.parallel(schedule.fuse(grid));
  return true;
}

/// A thread for each element, or for each vector of them: maps, windows and short reductions.
bool schedule_elements(Schedule& schedule, const GpuCapabilities& gpu) {
  constexpr int64_t kLongReduction = 64;
  constexpr int64_t kManyElements = 4096;
  const Formula formula = schedule.formula(schedule.blocks().front());
  const int64_t elements = typical_count(formula.axes);
  if (typical_count(formula.reduce_axes) >= kLongReduction &&
      (formula.reduces_rows() || elements < kManyElements))
    return false;
  const auto stage = formula.is_map() && schedule.blocks().size() == 1
                         ? Stage{schedule.blocks().front()}
                         : as_one_stage(schedule);
  if (!stage) return false;
  if (formula.axes.empty()) return true;

  std::vector<Loop> outer = schedule.loops(stage->block);
  const std::vector<Loop> steps(outer.begin() + std::ssize(formula.axes), outer.end());
  outer.resize(formula.axes.size());
  const bool whole_vectors =
      elements >= kManyElements && simplify(formula.axes.back().extent % kGpuVector) == 0;
  const auto [vectors, lanes] = schedule.split(outer.back(), whole_vectors ? kGpuVector : 1);
  outer.back() = vectors;
  schedule.reorder(concatenated(steps, {lanes}));
  if (stage->epilogue) {
    schedule.compute_at(stage->epilogue, vectors);
    schedule.vectorize(schedule.loops(stage->epilogue).back());
  }
  schedule.vectorize(lanes);
  int64_t taps = 1;
  for (size_t depth = steps.size(); depth-- > 0;) {
    taps *= schedule.size(steps[depth]);
    if (taps <= kMostUnrolledSteps && schedule.is_short(steps[depth]))
      schedule.unroll(steps[depth]);
  }
  const auto [groups, threads] =
      schedule.split(schedule.fuse(outer), std::min<int64_t>(most_threads(gpu), 128));
  schedule.parallel(groups);
  schedule.bind(threads, LoopKind::Thread);
  return true;
}

/// Anything else is blocks that work on the same rows, and a workgroup takes one row. Its threads
/// each reduce a part and then combine. Rows are recomputed, not kept, since they have any length.
void schedule_rows(Schedule& schedule, const GpuCapabilities& gpu) {
  constexpr int64_t kSecondLevel = 8;
  const size_t row_axes = shared_row_axes(schedule);
  const std::vector<Buffer> stages = schedule.blocks();
  int64_t length = 1;
  for (const Buffer& block : stages) {
    const Formula formula = schedule.formula(block);
    if (!formula.reduce_axes.empty())
      length = std::max(length, typical_size(formula.reduce_axes.back().extent));
  }
  const int64_t threads =
      std::clamp<int64_t>(std::bit_ceil<uint64_t>(ceil_div(length, 4)), 32, most_threads(gpu));

  std::vector<Buffer> partials;
  std::vector<Buffer> across_threads;
  for (const Buffer& block : stages) {
    if (!contains(schedule.kernel().outputs, block)) schedule.set_scope(block, Scope::Shared);
    if (schedule.formula(block).reduce_axes.empty() || block.rank() > row_axes) continue;
    partials.push_back(schedule.rfactor(block, threads));
    if (gpu.has("subgroupArithmetic") && size_of(block.type()) == 4) {
      across_threads.push_back(block);
      continue;
    }
    schedule.set_scope(partials.back(), Scope::Shared);
    partials.push_back(schedule.rfactor(block, kSecondLevel));
    schedule.set_scope(partials.back(), Scope::Shared);
  }

  const std::vector<Buffer> blocks = schedule.blocks();
  std::vector<Loop> rows = schedule.loops(blocks.front());
  rows.resize(row_axes);
  for (size_t index = 1; index < blocks.size() && row_axes > 0; ++index)
    schedule.compute_at(blocks[index], rows.back());
  for (const Buffer& block : stages) {
    if (block.rank() == row_axes) continue;
    if (schedule.formula(block).is_map()) schedule.compute_inline(block);
    if (!contains(schedule.blocks(), block)) continue;
    std::vector<Loop> own;
    for (size_t axis = row_axes; axis < block.rank(); ++axis)
      own.push_back(schedule.loop_of(block, axis));
    const auto [rounds, thread] = schedule.split(schedule.fuse(own), threads);
    if (schedule.size(rounds) <= kMostUnrolledSteps && schedule.is_short(rounds))
      schedule.unroll(rounds);
    schedule.bind(thread, LoopKind::Thread);
  }
  for (const Buffer& block : partials) {
    const Loop steps = schedule.loops(block).back();
    if (schedule.size(steps) <= kMostUnrolledSteps && schedule.is_short(steps))
      schedule.unroll(steps);
  }
  for (const Buffer& block : concatenated(partials, across_threads))
    schedule.bind(schedule.loop_of(block, row_axes), LoopKind::Thread);
  if (!rows.empty()) schedule.parallel(schedule.fuse(rows));
}

}  // namespace

void schedule_for_gpu(Schedule& schedule, const GpuCapabilities& gpu) {
  if (!schedule_contraction(schedule, gpu) && !schedule_elements(schedule, gpu))
    schedule_rows(schedule, gpu);
}

}  // namespace weft::schedule
