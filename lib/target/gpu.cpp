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

/// NVIDIA's cards from Ampere on, with a driver that has bfloat16.
GpuCapabilities nvidia() {
  GpuCapabilities gpu = desktop();
  gpu.raise("maxComputeSharedMemorySize", 49152);
  gpu.raise("shaderSMCount", 128);
  gpu.raise("subgroupSize", 32);
  for (const char* feature :
       {"computeFullSubgroups", "cooperativeMatrix", "shaderBFloat16CooperativeMatrix",
        "shaderBFloat16Type", "shaderFloat16", "vulkanMemoryModel"})
    gpu.raise(feature, 1);
  for (const DType type : {DType::F16, DType::BF16}) gpu.raise(matrix_capability(type, 16, 32), 1);
  return gpu;
}

}  // namespace

std::vector<std::string> gpu_names() {
  return {"vulkan-baseline", "vulkan-desktop", "vulkan-nvidia"};
}

GpuCapabilities gpu_profile(std::string_view name, std::string_view physical) {
  if (name == "vulkan-baseline") return baseline();
  if (name == "vulkan-desktop") return desktop();
  if (name == "vulkan-nvidia") return nvidia();
  if (name != "native")
    fail("unknown GPU '{}'; choose native, {}", name, fmt::join(gpu_names(), ", "));
  return in_context("to compile without a GPU, name one with --gpu",
                    [&] { return vulkan::choose_physical_device(physical).capabilities; });
}

int64_t most_threads(const GpuCapabilities& gpu) {
  return std::bit_floor<uint64_t>(std::min(
      {int64_t{256}, gpu["maxComputeWorkGroupInvocations"], gpu["maxComputeWorkGroupSize.x"]}));
}

}  // namespace weft
