/// Vulkan's entry points, from a loader that is opened on first use.
#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <memory>

#include "base/support.h"

// clang-format off
#define WEFT_VULKAN_FUNCTIONS(F) \
  F(AllocateCommandBuffers) F(AllocateDescriptorSets) F(AllocateMemory) F(BeginCommandBuffer) \
  F(BindBufferMemory) F(CmdBindDescriptorSets) F(CmdBindPipeline) F(CmdCopyBuffer) F(CmdDispatch) \
  F(CmdPipelineBarrier) F(CmdPushConstants) F(CmdResetQueryPool) F(CmdWriteTimestamp) \
  F(CreateBuffer) F(CreateCommandPool) F(CreateComputePipelines) F(CreateDescriptorPool) \
  F(CreateDescriptorSetLayout) F(CreateDevice) F(CreateFence) F(CreatePipelineCache) \
  F(CreatePipelineLayout) F(CreateQueryPool) F(CreateShaderModule) F(DestroyBuffer) \
  F(DestroyCommandPool) F(DestroyDescriptorPool) F(DestroyDescriptorSetLayout) F(DestroyDevice) \
  F(DestroyFence) F(DestroyInstance) F(DestroyPipeline) F(DestroyPipelineCache) \
  F(DestroyPipelineLayout) F(DestroyQueryPool) F(DestroyShaderModule) F(EndCommandBuffer) \
  F(EnumerateDeviceExtensionProperties) F(EnumeratePhysicalDevices) F(FreeMemory) \
  F(GetBufferDeviceAddress) F(GetBufferMemoryRequirements) F(GetDeviceQueue) F(GetFenceStatus) \
  F(GetPhysicalDeviceCooperativeMatrixPropertiesKHR) F(ResetCommandPool) \
  F(GetPhysicalDeviceFeatures2) F(GetPhysicalDeviceMemoryProperties) \
  F(GetPhysicalDeviceProperties) F(GetPhysicalDeviceProperties2) \
  F(GetPhysicalDeviceQueueFamilyProperties) F(GetPipelineCacheData) F(GetQueryPoolResults) \
  F(MapMemory) F(QueueSubmit) F(ResetFences) F(UpdateDescriptorSets) F(WaitForFences)
// clang-format on

namespace weft::vulkan {

/// An instance and its functions, without their prefix: `api.CmdDispatch(...)`.
class Api {
 public:
  /// The one that is open, or a new one. Refuses a machine with no loader or no driver.
  static std::shared_ptr<const Api> open();

  Api();
  Api(const Api&) = delete;
  Api& operator=(const Api&) = delete;
  ~Api();

  VkInstance instance = VK_NULL_HANDLE;
#define WEFT_DECLARE(name) PFN_vk##name name = nullptr;
  WEFT_VULKAN_FUNCTIONS(WEFT_DECLARE)
#undef WEFT_DECLARE
};

/// Throws an Error that says what failed and why, unless `result` is a success.
void check(VkResult result, std::string_view action);

/// A zeroed structure of the given type.
template <class Structure>
Structure blank(VkStructureType type, void* next = nullptr) {
  Structure structure{};
  structure.sType = type;
  structure.pNext = next;
  return structure;
}

/// Makes the two calls by which Vulkan returns a list.
template <class Item, class Count = uint32_t, class Query>
std::vector<Item> enumerate(const Query& query) {
  Count count = 0;
  query(&count, nullptr);
  std::vector<Item> items(count);
  query(&count, items.data());
  items.resize(count);
  return items;
}

}  // namespace weft::vulkan
