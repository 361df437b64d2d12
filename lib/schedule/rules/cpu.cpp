#include "schedule/rules/cpu.h"

#include <numeric>

#include "schedule/rules/cpu_rows.h"
#include "schedule/rules/cpu_stages.h"

namespace weft::schedule {
namespace {

/// Enough tasks to keep the threads of a large machine even.
constexpr int64_t kEnoughTasks = 32;
constexpr int64_t kMostChunkTiles = 8;

/// A matrix product or convolution. A task is a panel of columns by a chunk of rows: the panel
/// stays in the cache while the rows stream past it, and the next one is prefetched meanwhile.
bool schedule_contraction(Schedule& schedule, const Target& target, int64_t work) {
  const Formula formula = schedule.formula(schedule.blocks().front());
  if (!formula.tile) return false;
  const auto stage = as_one_stage(schedule, true);
  if (!stage) return false;
  const TileShape tile = *formula.tile;
  const Formula epilogue = schedule.formula(stage->epilogue);
  const Buffer right = std::ranges::max(buffers_read(formula.value.arg(1)), {}, typical_bytes);

  std::vector<Loop> batch = schedule.loops(stage->block);
  const Loop outermost_step = batch[formula.axes.size()];
  const Loop rows = batch[formula.row_axis()];
  batch.resize(formula.axes.size() - 1);
  std::erase(batch, rows);
  schedule.reorder(concatenated(batch, {rows}));

  int64_t batch_size = 1;
  for (const Loop& loop : batch) batch_size *= schedule.size(loop);
  const int64_t panels = ceil_div(typical_size(formula.axes.back().extent), tile.n);
  const int64_t row_tiles = ceil_div(schedule.size(rows), tile.m);
  const int64_t right_bytes = typical_bytes(right);
  const int64_t panel_bytes = right_bytes / panels / batch_size;

  // A compressed panel is worth expanding once if several tiles will use it.
  const bool expands = !without_cast(formula.value.arg(1)).is(Op::Load) && row_tiles > 2;
  const bool staged = stages_left(formula, target);
  const bool by_rows =
      staged || (!expands && keeps_to_rows(target, right_bytes / batch_size, row_tiles));
  // A matrix unit outruns the shared cache. So if the rows do not fit the core's own, a block of
  // them serves a group of panels.
  const bool is_matrix = is_matrix_tile(target, tile);
  const int64_t left_bytes = typical_bytes(buffers_read(formula.value.arg(0)).back()) / batch_size;
  const int64_t chunk_bytes = left_bytes / ceil_div(row_tiles, kMostChunkTiles);
  int64_t group = 1;
  for (int64_t count = 2;
       count <= 4 && is_matrix && !by_rows && chunk_bytes > target.cache_bytes / 2; ++count) {
    if (panels % (2 * count) == 0 && panels / count >= 8) group = count;
  }
  const int64_t wanted_chunks =
      group > 1 ? 1 : ceil_div(kEnoughTasks, batch_size * (by_rows ? 1 : panels));
  const int64_t chunk_tiles = std::clamp<int64_t>(ceil_div(row_tiles, wanted_chunks), 1,
                                                  staged      ? 2
                                                  : by_rows   ? 8
                                                  : group > 1 ? kMostChunkTiles
                                                              : 32);
  // What would crowd the cache is taken in blocks, with the sums in memory between them.
  const int64_t blocks = ceil_div(group > 1 ? chunk_bytes : panel_bytes, target.cache_bytes / 3);
  const int64_t steps = schedule.size(outermost_step);
  Loop depth_blocks;
  if (blocks > 1 && row_tiles > 1 && !staged && !expands &&
      epilogue.is_pointwise_in(stage->block) && schedule.extent(outermost_step).as_integer()) {
    depth_blocks = schedule.split(outermost_step, ceil_div(steps, blocks)).outer;
  }

  const auto [chunks, chunk] = schedule.split(rows, chunk_tiles * tile.m);
  const Loop groups =
      group > 1
          ? schedule.split(schedule.loop_of(stage->block, formula.axes.size() - 1), group * tile.n)
                .outer
          : Loop();
  const TileLoops tiles = split_into_tiles(schedule, stage->block, chunk);
  std::vector<Loop> tasks =
      by_rows ? std::vector{chunks, tiles.panels} : std::vector{tiles.panels, chunks};
  if (groups) tasks = {chunks, groups};
  std::vector<Loop> within = {tiles.row_tiles};
  if (groups) within.insert(within.begin(), tiles.panels);
  if (depth_blocks) within.insert(within.begin(), depth_blocks);
  schedule.reorder(concatenated(tasks, within));
  if (staged) tasks.pop_back();
  if (staged || expands) {
    const size_t operand = staged ? 0 : 1;
    vectorize_staging(schedule, schedule.stage_tiles(stage->block, operand, tasks.back()), operand,
                      tasks.back(), target);
  }
  finish_tiles(schedule, *stage, depth_blocks ? tasks.back() : tiles.row_tiles, target);
  if (!by_rows && !expands && row_tiles > 1)
    schedule.prefetch(right, depth_blocks && !groups ? depth_blocks : tiles.panels);
  // A matrix unit would stand idle while its epilogue waits for memory.
  if (is_matrix && !depth_blocks) {
    for (const Buffer& buffer : schedule.kernel().parameters()) {
      const std::vector<Expr> loads = loads_of(epilogue.value, buffer);
      const bool is_residual = loads.size() == 1 && epilogue.reads_in_place(loads.front());
      const bool is_output = buffer == stage->epilogue && epilogue.is_pointwise_in(stage->block);
      if ((is_residual || is_output) && typical_bytes(buffer) > target.cache_bytes)
        schedule.prefetch_epilogue(buffer, outermost_step);
    }
  }
  run_in_parallel(schedule, concatenated(batch, tasks), work);
  return true;
}

/// A reduction across rows, such as a depthwise convolution or a pooling. Each lane has its own
/// sum, and neighbouring positions are unrolled together so that they share loads.
bool schedule_column_reduction(Schedule& schedule, const Target& target, int64_t work) {
  const Formula formula = schedule.formula(schedule.blocks().front());
  if (formula.reduce_axes.empty() || formula.tile || formula.reduces_rows()) return false;
  const auto stage = as_one_stage(schedule);
  if (!stage) return false;

  std::vector<Loop> outer = schedule.loops(stage->block);
  const std::vector<Loop> steps(outer.begin() + std::ssize(formula.axes), outer.end());
  outer.resize(formula.axes.size());
  // Without windows there are no loads to share, and a longer piece of each row suits the caches.
  const bool has_windows =
      formula.axes.size() > 1 &&
      std::ranges::any_of(collect(formula.value, Op::Add), [&](const Expr& sum) {
        return !sum.reads_memory() && uses_any(sum, vars_of(formula.reduce_axes)) &&
               uses(sum, formula.axes.end()[-2].var);
      });
  const bool gathers = std::ranges::any_of(collect(formula.value, Op::Load), [&](const Expr& load) {
    return !formula.stride(load, formula.axes.back());
  });
  const int64_t width_of_lanes = target.lanes(formula.value.type());
  const int64_t side_by_side =
      has_windows || gathers
          ? 1
          : std::clamp<int64_t>(schedule.size(outer.back()) / width_of_lanes, 1, 8);
  auto [vectors, lanes] = schedule.split(outer.back(), side_by_side * width_of_lanes);
  outer.pop_back();
  std::vector<Loop> unrolled;
  if (side_by_side > 1) {
    const SplitLoops piece = schedule.split(lanes, width_of_lanes);
    unrolled.push_back(piece.outer);
    lanes = piece.inner;
  } else if (!outer.empty()) {
    int64_t width = target.vector_registers / 4;
    for (int64_t divisor = 4; divisor <= 8; ++divisor) {
      if (simplify(schedule.extent(outer.back()) % divisor) == 0) width = divisor;
    }
    const SplitLoops positions = schedule.split(outer.back(), width);
    outer.back() = positions.outer;
    unrolled.push_back(positions.inner);
  }
  schedule.reorder(concatenated(concatenated(concatenated({vectors}, steps), unrolled), {lanes}));
  schedule.compute_at(stage->epilogue, vectors);
  vectorize_epilogue(schedule, stage->epilogue, vectors, target);
  schedule.vectorize(lanes);

  constexpr int64_t kMostTaps = 9;
  int64_t taps = 1;
  for (size_t depth = steps.size(); depth-- > 0;) {
    taps *= schedule.size(steps[depth]);
    if (taps <= kMostTaps && schedule.is_short(steps[depth])) unrolled.push_back(steps[depth]);
  }
  for (const Loop& loop : unrolled) schedule.unroll(loop);

  int64_t tasks = 1;
  for (const Loop& loop : outer) tasks *= schedule.size(loop);
  if (tasks < 4) outer.push_back(vectors);
  run_in_parallel(schedule, outer, work);
  return true;
}

bool schedule_map(Schedule& schedule, const Target& target, int64_t work) {
  const std::vector<Buffer> blocks = schedule.blocks();
  if (blocks.size() != 1 || !schedule.formula(blocks[0]).is_map() || blocks[0].rank() == 0)
    return false;
  run_in_parallel(schedule, vectorize_map(schedule, blocks[0], target), work);
  return true;
}

}  // namespace

void schedule_for_cpu(Schedule& schedule, const Target& target) {
  int64_t work = 0;
  for (const Buffer& block : schedule.blocks()) {
    const Formula formula = schedule.formula(block);
    // A multiply-add in a tile costs a fraction of any other element.
    work = std::max(work, typical_count(formula.all_axes()) / (formula.tile ? 8 : 1));
  }
  for (const auto& rule : {schedule_contraction, schedule_column_reduction, schedule_map}) {
    if (rule(schedule, target, work)) return;
  }
  schedule_cpu_rows(schedule, target, work);
}

}  // namespace weft::schedule
