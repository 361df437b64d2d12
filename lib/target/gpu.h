/// Vulkan devices as targets.
#pragma once

#include <array>

#include "target/target.h"

namespace weft {

std::vector<std::string> gpu_names();
/// One of gpu_names(), or "native" for the given physical device of this machine.
GpuCapabilities gpu_profile(std::string_view name, std::string_view physical = {});

/// The elements that one thread loads or stores at a time.
constexpr int64_t kGpuVector = 4;

/// The most threads that the rules put in a workgroup.
int64_t most_threads(const GpuCapabilities& gpu);

/// Up to this many rows, a product is no more than a pass over its right operand.
constexpr int64_t kGpuFewRows = 2;

/// The side of the square cooperative matrices of a type, or 0 if there are none.
int64_t matrix_side(const GpuCapabilities& gpu, DType type);

/// How many subgroups share a tile of cooperative matrices.
int64_t subgroups_for(const TileShape& tile);

/// How many rows of such a tile's sums go through shared memory at a time.
int64_t rows_per_round(const GpuCapabilities& gpu, const TileShape& tile, int64_t right_bytes);

/// In a workgroup that does both of attention's products: the subgroups for each row of matrices.
constexpr int64_t kAttentionSubgroups = 4;

/// Tiles for those products, with which whole rows of scores fit in shared memory, if any do. The
/// sizes' `last_depth` is the deepest that a tile may be.
std::optional<std::array<TileShape, 2>> plan_gpu_attention(const GpuCapabilities& gpu,
                                                           const ContractionSize& scores,
                                                           const ContractionSize& values);

/// The tile is what one workgroup computes, and what it brings into shared memory at each step.
std::vector<ContractionPlan> plan_gpu_contraction(const GpuCapabilities& gpu, Precision precision,
                                                  const ContractionSize& size);

}  // namespace weft
