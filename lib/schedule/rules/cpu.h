#pragma once

#include "schedule/schedule.h"

namespace weft::schedule {

/// Schedules a kernel fresh from the graph for a CPU: one parallel loop around vector code.
/// docs/schedules.md describes the rules.
void schedule_for_cpu(Schedule& schedule, const Target& target);

}  // namespace weft::schedule
