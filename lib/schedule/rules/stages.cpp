#include "schedule/rules/stages.h"

namespace weft::schedule {

std::optional<Stage> as_one_stage(Schedule& schedule, bool may_retile) {
  const std::vector<Buffer> blocks = schedule.blocks();
  if (blocks.size() == 1) return Stage{schedule.cache_write(blocks[0]), blocks[0]};
  const Formula epilogue = schedule.formula(blocks[1]);
  const bool retiles = may_retile && epilogue.retiles(blocks[0], schedule.formula(blocks[0]).tile);
  if (blocks.size() > 2 || !(retiles || epilogue.is_pointwise_in(blocks[0]))) return std::nullopt;
  if (contains(schedule.kernel().outputs, blocks[0])) return std::nullopt;
  return Stage{blocks[0], blocks[1]};
}

size_t shared_row_axes(const Schedule& schedule) {
  const std::vector<Buffer> blocks = schedule.blocks();
  size_t count = blocks.front().rank();
  for (const Buffer& block : blocks) {
    const Formula formula = schedule.formula(block);
    const auto is_block = [&](const Buffer& operand) { return contains(blocks, operand); };
    // Only a kernel written by hand has a block that follows from none before it.
    if (block != blocks.front() && std::ranges::none_of(buffers_read(formula.value), is_block))
      return 0;
    count = std::min(count, block.rank() - (formula.tile ? 1 : 0));
    for (const Expr& load : collect(formula.value, Op::Load)) {
      if (contains(blocks, load.buffer())) count = std::min(count, formula.aligned_axes(load));
    }
  }
  return count;
}

bool is_half(const Formula& map, size_t axis) {
  const auto moves = [&](const Expr& load) { return uses(load, map.axes[axis].var); };
  return map.axes[axis].extent == 2 && std::ranges::none_of(collect(map.value, Op::Load), moves);
}

std::vector<Loop> loops_inside(const Schedule& schedule, const Buffer& block, const Loop& loop) {
  const std::vector<Loop> loops = schedule.loops(block);
  return {std::ranges::find(loops, loop) + 1, loops.end()};
}

}  // namespace weft::schedule
