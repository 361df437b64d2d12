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
/// if there is none. With `may_retile`, the epilogue may store each tile as a block of its own.
std::optional<Stage> as_one_stage(Schedule& schedule, bool may_retile = false);

/// How many leading axes every block has in common and reads from the others at its own position.
size_t shared_row_axes(const Schedule& schedule);

/// Whether an axis of a map only chooses between two results of the same loads.
bool is_half(const Formula& map, size_t axis);

std::vector<Loop> loops_inside(const Schedule& schedule, const Buffer& block, const Loop& loop);

}  // namespace weft::schedule
