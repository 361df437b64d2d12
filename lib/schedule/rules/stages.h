/// What the rules for every target need to know of a kernel's blocks.
#pragma once

#include "schedule/schedule.h"

namespace weft::schedule {

/// A block, and the elementwise block that takes its sums while they are still in registers.
struct Stage {
  Buffer block;
  Buffer epilogue{};
};

/// The kernel as one reduction and its epilogue, if that is all it is. Adds an epilogue that copies
/// if there is none.
std::optional<Stage> as_one_stage(Schedule& schedule);

/// How many leading axes every block has in common and reads from the others at its own position.
size_t shared_row_axes(const Schedule& schedule);

std::vector<Loop> loops_inside(const Schedule& schedule, const Buffer& block, const Loop& loop);

inline int64_t typical_count(const std::vector<Axis>& axes) {
  return typical_size(product(extents_of(axes)));
}

}  // namespace weft::schedule
