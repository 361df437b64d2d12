#include "schedule/rules/stages.h"

namespace weft::schedule {

std::optional<Stage> as_one_stage(Schedule& schedule) {
  const std::vector<Buffer> blocks = schedule.blocks();
  if (blocks.size() == 1) return Stage{schedule.cache_write(blocks[0]), blocks[0]};
  if (blocks.size() > 2 || !schedule.formula(blocks[1]).is_pointwise_in(blocks[0]))
    return std::nullopt;
  if (contains(schedule.kernel().outputs, blocks[0])) return std::nullopt;
  return Stage{blocks[0], blocks[1]};
}

size_t shared_row_axes(const Schedule& schedule) {
  const std::vector<Buffer> blocks = schedule.blocks();
  size_t count = blocks.front().rank();
  for (const Buffer& block : blocks) {
    const Formula formula = schedule.formula(block);
    count = std::min(count, block.rank() - (formula.tile ? 1 : 0));
    for (const Expr& load : collect(formula.value, Op::Load)) {
      if (contains(blocks, load.buffer())) count = std::min(count, formula.aligned_axes(load));
    }
  }
  return count;
}

std::vector<Loop> loops_inside(const Schedule& schedule, const Buffer& block, const Loop& loop) {
  const std::vector<Loop> loops = schedule.loops(block);
  return {std::ranges::find(loops, loop) + 1, loops.end()};
}

}  // namespace weft::schedule
