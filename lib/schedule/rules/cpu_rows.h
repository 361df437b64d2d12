#pragma once

#include "schedule/schedule.h"

namespace weft::schedule {

/// The rule for blocks that work on the same rows: a softmax, a normalisation, or attention with
/// its two products. A task takes a few rows through all of them, within the cache.
void schedule_cpu_rows(Schedule& schedule, const Target& target, int64_t work);

}  // namespace weft::schedule
