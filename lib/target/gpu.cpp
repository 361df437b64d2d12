#include "target/gpu.h"

#include "runtime/vulkan/physical_device.h"

namespace weft {
namespace {

/// What Vulkan 1.2 guarantees.
GpuCapabilities baseline() {
  return GpuCapabilities({{"maxComputeSharedMemorySize", 16384},
                          {"maxComputeWorkGroupInvocations", 128},
                          {"maxComputeWorkGroupSize.x", 128},
                          {"maxComputeWorkGroupSize.y", 128},
                          {"maxComputeWorkGroupSize.z", 64},
                          {"maxPerStageDescriptorStorageBuffers", 4},
                          {"maxPushConstantsSize", 128},
                          {"maxStorageBufferRange", 1 << 27},
                          {"maxUniformBufferRange", 16384}});
}

/// What the drivers for current NVIDIA and AMD cards have in common.
GpuCapabilities desktop() {
  GpuCapabilities gpu = baseline();
  gpu.raise("maxComputeSharedMemorySize", 32768);
  for (const char* limit :
       {"maxComputeWorkGroupInvocations", "maxComputeWorkGroupSize.x", "maxComputeWorkGroupSize.y"})
    gpu.raise(limit, 1024);
  for (const char* feature :
       {"bufferDeviceAddress", "shaderFloat64", "shaderInt8", "shaderInt16", "shaderInt64",
        "shaderSignedZeroInfNanPreserveFloat32", "storageBuffer16BitAccess",
        "storageBuffer8BitAccess", "subgroupArithmetic"}) {
    gpu.raise(feature, 1);
  }
  return gpu;
}

/// A power of two up to `most`, or half that if it wastes much less.
int64_t tile_side(int64_t extent, int64_t most) {
  const int64_t side = std::min<int64_t>(most, std::bit_ceil<uint64_t>(extent));
  return side > 16 && round_up(extent, side / 2) * 5 <= round_up(extent, side) * 4 ? side / 2
                                                                                   : side;
}

}  // namespace

std::vector<std::string> gpu_names() { return {"vulkan-baseline", "vulkan-desktop"}; }

GpuCapabilities gpu_profile(std::string_view name, std::string_view physical) {
  if (name == "vulkan-baseline") return baseline();
  if (name == "vulkan-desktop") return desktop();
  if (name != "native")
    fail("unknown GPU '{}'; choose native, {}", name, fmt::join(gpu_names(), ", "));
  return in_context("to compile without a GPU, name one with --gpu",
                    [&] { return vulkan::choose_physical_device(physical).capabilities; });
}

int64_t most_threads(const GpuCapabilities& gpu) {
  return std::bit_floor<uint64_t>(std::min(
      {int64_t{256}, gpu["maxComputeWorkGroupInvocations"], gpu["maxComputeWorkGroupSize.x"]}));
}

ContractionPlan plan_gpu_contraction(const GpuCapabilities& gpu, const ContractionSize& size) {
  const auto [m, n, k] = size.extents;
  const int64_t units = std::max<int64_t>(gpu["shaderSMCount"], 32);
  TileShape tile{tile_side(m, 32), std::max(tile_side(n, 64), kGpuVector), 0};
  tile.k = std::max(tile_side(size.last_depth, size_of(size.type) > 4 ? 8 : 16), kGpuVector);
  const auto workgroups = [&] { return size.batch * ceil_div(m, tile.m) * ceil_div(n, tile.n); };
  // A taller tile loads less for each product, and pays once the device is full anyway.
  const int64_t enough = 8 * units;
  while (tile.m >= 32 && tile.m < most_threads(gpu) / 2 && m >= 4 * tile.m &&
         workgroups() >= 2 * enough)
    tile.m *= 2;

  // Too few workgroups leave the device idle, so they divide the reduction as well.
  constexpr int64_t kLeastDepth = 96;
  int64_t splits = 1;
  const int64_t steps =
      size.is_static && size.last_depth % tile.k == 0 ? size.last_depth / tile.k : 1;
  for (int64_t parts = 2;
       parts <= steps && parts * workgroups() <= enough && k / parts >= kLeastDepth; ++parts) {
    if (steps % parts == 0) splits = parts;
  }
  return {tile, OperandFormat::Plain, splits};
}

}  // namespace weft
