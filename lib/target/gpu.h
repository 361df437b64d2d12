/// Vulkan devices as targets.
#pragma once

#include "target/target.h"

namespace weft {

std::vector<std::string> gpu_names();
/// One of gpu_names(), or "native" for the given physical device of this machine.
GpuCapabilities gpu_profile(std::string_view name, std::string_view physical = {});

/// The elements that one thread loads or stores at a time.
constexpr int64_t kGpuVector = 4;

/// The most threads that the rules put in a workgroup.
int64_t most_threads(const GpuCapabilities& gpu);

/// The tile is what one workgroup computes, and what it brings into shared memory at each step.
ContractionPlan plan_gpu_contraction(const GpuCapabilities& gpu, const ContractionSize& size);

}  // namespace weft
