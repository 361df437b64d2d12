#pragma once

#include "base/gpu_capabilities.h"
#include "runtime/vulkan/api.h"
#include "weft/runtime.h"

namespace weft::vulkan {

/// The features that Weft uses, as the chain of structures that Vulkan takes and returns.
struct Features {
  /// Chains the structures of those extensions too.
  explicit Features(const std::vector<const char*>& extensions);
  Features(const Features&) = delete;
  Features& operator=(const Features&) = delete;
  ~Features() = default;

  std::vector<std::pair<std::string_view, VkBool32*>> by_name();

  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices =
      blank<decltype(matrices)>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR);
  VkPhysicalDeviceShaderBfloat16FeaturesKHR bfloat16 =
      blank<decltype(bfloat16)>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_BFLOAT16_FEATURES_KHR);
  VkPhysicalDeviceSubgroupSizeControlFeatures subgroups =
      blank<decltype(subgroups)>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES);
  VkPhysicalDeviceVulkan12Features v12 =
      blank<decltype(v12)>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES);
  VkPhysicalDeviceVulkan11Features v11 =
      blank<decltype(v11)>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, &v12);
  VkPhysicalDeviceFeatures2 chain =
      blank<decltype(chain)>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &v11);
};

struct PhysicalDevice {
  std::shared_ptr<const Api> api;
  VkPhysicalDevice handle;
  VkPhysicalDeviceProperties properties;
  uint32_t queue_family;
  std::vector<const char*> extensions;  // Those that Weft uses and the device has.
  GpuCapabilities capabilities;
};

/// The devices with Vulkan 1.2 and a compute queue, real GPUs first.
std::vector<PhysicalDevice> physical_devices();

/// `choice` is a number in that list or part of a name. An empty one gives the first.
PhysicalDevice choose_physical_device(std::string_view choice);

}  // namespace weft::vulkan
