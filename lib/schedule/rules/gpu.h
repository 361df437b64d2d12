#pragma once

#include "schedule/schedule.h"

namespace weft::schedule {

/// Schedules a kernel fresh from the graph for a GPU: a grid of workgroups, each with loops over
/// its threads. docs/schedules.md describes the rules.
void schedule_for_gpu(Schedule& schedule, const GpuCapabilities& gpu);

}  // namespace weft::schedule
