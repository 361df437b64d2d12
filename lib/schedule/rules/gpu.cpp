#include "schedule/rules/gpu.h"

#include <numeric>

#include "schedule/rules/gpu_products.h"
#include "schedule/rules/stages.h"
#include "target/gpu.h"

namespace weft::schedule {
namespace {

using loop::LoopKind;
using loop::Scope;

constexpr int64_t kMostUnrolledSteps = 16;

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
  for (const auto& rule : {schedule_product, schedule_attention, schedule_elements}) {
    if (rule(schedule, gpu)) return;
  }
  schedule_rows(schedule, gpu);
}

}  // namespace weft::schedule
