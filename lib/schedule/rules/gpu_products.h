#pragma once

#include "schedule/schedule.h"
#include "target/gpu.h"

namespace weft::schedule {

/// Schedules a kernel that is a tiled contraction and its epilogue, and says whether it is one.
bool schedule_product(Schedule& schedule, const GpuCapabilities& gpu);

/// The rule for two products with reductions of the first one's rows between them. A workgroup
/// keeps a few whole rows of it in shared memory.
bool schedule_attention(Schedule& schedule, const GpuCapabilities& gpu);

}  // namespace weft::schedule
