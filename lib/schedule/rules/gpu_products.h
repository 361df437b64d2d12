#pragma once

#include "schedule/schedule.h"
#include "target/gpu.h"

namespace weft::schedule {

/// Schedules a kernel that is a tiled contraction and its epilogue, and says whether it is one.
bool schedule_product(Schedule& schedule, const GpuCapabilities& gpu);

}  // namespace weft::schedule
