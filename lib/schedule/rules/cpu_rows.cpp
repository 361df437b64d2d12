#include "schedule/rules/cpu_rows.h"

#include <bit>
#include <numeric>

#include "arith/visit.h"
#include "schedule/rules/cpu_stages.h"

namespace weft::schedule {
namespace {

constexpr int64_t kChunkElements = 2048;
constexpr int64_t kChunkRows = 24;

/// Takes fewer rows at a time through the stages between two products, so that they stay in the
/// first-level cache. `last` stages the second product's operand. Returns the loop over them.
Loop group_rows(Schedule& schedule, const Buffer& last, const Loop& chunks, int64_t rows) {
  const Loop groups = schedule.split(schedule.loop_of(last, last.rank() - 2), rows).outer;
  std::vector<Loop> own = loops_inside(schedule, last, chunks);
  std::erase(own, groups);
  schedule.reorder(concatenated({groups}, own));
  std::vector<Buffer> blocks = schedule.blocks();
  blocks.resize(index_of(blocks, last));
  const auto is_outside = [&](const Buffer& block) {
    return !contains(schedule.loops(block), groups);
  };
  for (; !blocks.empty(); blocks.pop_back()) {
    const Buffer& block = blocks.back();
    const bool stays = std::ranges::any_of(schedule.blocks(), [&](const Buffer& other) {
      const Formula formula = schedule.formula(other);
      return (is_outside(other) && !loads_of(formula.value, block).empty()) ||
             (formula.tile && (other == block || schedule.formula(block).is_pointwise_in(other)));
    });
    if (stays || contains(schedule.kernel().outputs, block) || schedule.readers(block) == 0) break;
    schedule.compute_at(block, groups);
  }
  return groups;
}

}  // namespace

void schedule_cpu_rows(Schedule& schedule, const Target& target, int64_t work) {
  const size_t row_axes = shared_row_axes(schedule);
  size_t chunked_axis = row_axes - 1;
  int64_t tile_rows = 1;
  int64_t row_length = 1;
  std::vector<Stage> stages;
  std::vector<Buffer> across_lanes;
  for (const Buffer& block : schedule.blocks()) {
    const Formula formula = schedule.formula(block);
    if (formula.tile) {
      chunked_axis = formula.row_axis();
      tile_rows = std::lcm(tile_rows, formula.tile->m);
      const bool is_output = contains(schedule.kernel().outputs, block);
      stages.push_back(is_output ? Stage{schedule.cache_write(block), block} : Stage{block});
    } else if (formula.reduces_rows() ||
               (!formula.reduce_axes.empty() && block.rank() == row_axes)) {
      // Several vectors of partial sums hide the latency of adding to each.
      const int64_t length = typical_size(formula.reduce_axes.back().extent);
      const int64_t lanes = target.lanes(block.type());
      row_length = std::max(row_length, length);
      stages.push_back({schedule.rfactor(block, lanes * (length >= 16 * lanes ? 4 : 1))});
      stages.push_back({block});
      across_lanes.push_back(block);
    } else if (!stages.empty() && !stages.back().epilogue &&
               schedule.formula(stages.back().block).tile &&
               formula.is_pointwise_in(stages.back().block) &&
               schedule.readers(stages.back().block) == 1) {
      stages.back().epilogue = block;
    } else {
      stages.push_back({block});
    }
  }

  const std::vector<Buffer> blocks = schedule.blocks();
  std::vector<Loop> tasks = schedule.loops(blocks.front());
  tasks.resize(row_axes);
  if (row_axes > 0) {
    const int64_t rows = tile_rows > 1 ? round_up(kChunkRows, tile_rows)
                                       : std::clamp<int64_t>(kChunkElements / row_length, 1, 8);
    const auto [chunks, chunk] = schedule.split(tasks[chunked_axis], rows);
    tasks.erase(tasks.begin() + static_cast<ptrdiff_t>(chunked_axis));
    tasks.push_back(chunks);
    schedule.reorder(concatenated(tasks, {chunk}));
    for (size_t index = 1; index < blocks.size(); ++index)
      schedule.compute_at(blocks[index], chunks);
  }

  for (const Stage& stage : stages) {
    const Formula formula = schedule.formula(stage.block);
    if (!formula.tile || !stages_left(formula, target)) continue;
    if (tasks.empty())
      fail("the blocks beside %{} share no rows with it; give the kernel a schedule",
           stage.block.name());
    const Buffer tiles = schedule.stage_tiles(stage.block, 0, tasks.back());
    Loop loop = tasks.back();
    if (stage.block != stages.front().block && row_length * kChunkRows > 2 * kChunkElements) {
      const int64_t rows = std::bit_ceil<uint64_t>(ceil_div(kChunkElements, row_length));
      loop = group_rows(schedule, tiles, loop, std::min<int64_t>(rows, 8));
    }
    vectorize_staging(schedule, tiles, 0, loop, target);
  }
  for (const Stage& stage : stages) {
    const Formula formula = schedule.formula(stage.block);
    const size_t rank = stage.block.rank();
    if (formula.tile) {
      const Loop rows = schedule.loop_of(stage.block, formula.row_axis());

      finish_tiles(schedule, stage, split_into_tiles(schedule, stage.block, rows).row_tiles,
                   target);
    } else if (contains(across_lanes, stage.block)) {
      schedule.vectorize(schedule.loop_of(stage.block, rank));
    } else if (rank > row_axes) {
      Loop lanes = schedule.loop_of(stage.block, rank - 1);
      const bool holds_partials = !formula.reduce_axes.empty() &&
                                  schedule.extent(lanes).as_integer() &&
                                  schedule.size(lanes) <= 4 * target.lanes(stage.block.type());
      if (!holds_partials)
        lanes = schedule.split(lanes, lanes_for(schedule, stage.block, lanes, target)).inner;
      std::vector<Loop> steps = schedule.loops(stage.block);
      steps.erase(steps.begin(), steps.end() - std::ssize(formula.reduce_axes));
      schedule.reorder(concatenated(steps, {lanes}));
      schedule.vectorize(lanes);
    }
  }
  // Rows that come from memory are fetched while those before them take their exponentials.
  for (const Buffer& block : schedule.blocks()) {
    const Formula formula = schedule.formula(block);
    for (const Expr& load : collect(formula.value, Op::Load)) {
      const bool is_large = typical_size(product(load.buffer().shape())) > target.cache_bytes;
      if (row_axes > 0 && is_large && formula.is_map() &&
          !collect(formula.value, Op::Exp).empty() && formula.reads_in_place(load) &&
          contains(schedule.kernel().inputs, load.buffer()) &&
          schedule.readers(load.buffer()) == 2 && tile_rows == 1)
        schedule.prefetch(load.buffer(), tasks.back());
    }
  }
  run_in_parallel(schedule, tasks, work);
}

}  // namespace weft::schedule
