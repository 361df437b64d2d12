#include "runtime/vulkan/physical_device.h"

#include <cstring>

namespace weft::vulkan {
namespace {

// In order of preference.
constexpr std::array kTypes = {VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU,
                               VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,
                               VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU, VK_PHYSICAL_DEVICE_TYPE_CPU};
constexpr std::array<std::string_view, 5> kTypeNames = {"discrete GPU", "integrated GPU",
                                                        "virtual GPU", "software", "other"};

bool has_extension(const Api& api, VkPhysicalDevice device, std::string_view name) {
  const auto extensions = enumerate<VkExtensionProperties>([&](uint32_t* count, auto items) {
    api.EnumerateDeviceExtensionProperties(device, nullptr, count, items);
  });
  return std::ranges::any_of(
      extensions, [&](const auto& extension) { return extension.extensionName == name; });
}

void read_matrix_shapes(const Api& api, VkPhysicalDevice device, GpuCapabilities& gpu) {
  for (const char* feature :
       {"cooperativeMatrix", "vulkanMemoryModel", "computeFullSubgroups", "shaderFloat16"}) {
    if (!gpu.has(feature)) return;
  }
  uint32_t count = 0;
  api.GetPhysicalDeviceCooperativeMatrixPropertiesKHR(device, &count, nullptr);
  std::vector shapes(count, blank<VkCooperativeMatrixPropertiesKHR>(
                                VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR));
  api.GetPhysicalDeviceCooperativeMatrixPropertiesKHR(device, &count, shapes.data());
  for (const VkCooperativeMatrixPropertiesKHR& shape : shapes) {
    const bool is_square = shape.MSize == shape.NSize && shape.MSize == shape.KSize;
    if (!is_square || shape.scope != VK_SCOPE_SUBGROUP_KHR || shape.AType != shape.BType ||
        shape.CType != VK_COMPONENT_TYPE_FLOAT32_KHR || shape.ResultType != shape.CType)
      continue;
    if (shape.AType == VK_COMPONENT_TYPE_FLOAT16_KHR)
      gpu.raise(matrix_capability(DType::F16, shape.MSize, gpu["subgroupSize"]), 1);
    if (shape.AType == VK_COMPONENT_TYPE_BFLOAT16_KHR && gpu.has("shaderBFloat16CooperativeMatrix"))
      gpu.raise(matrix_capability(DType::BF16, shape.MSize, gpu["subgroupSize"]), 1);
  }
}

GpuCapabilities read_capabilities(const Api& api, VkPhysicalDevice device,
                                  const std::vector<const char*>& extensions) {
  auto units = blank<VkPhysicalDeviceShaderSMBuiltinsPropertiesNV>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV);
  auto v12 = blank<VkPhysicalDeviceVulkan12Properties>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES,
      has_extension(api, device, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME) ? &units : nullptr);
  auto v11 = blank<VkPhysicalDeviceVulkan11Properties>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES, &v12);
  auto all =
      blank<VkPhysicalDeviceProperties2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &v11);
  api.GetPhysicalDeviceProperties2(device, &all);
  const VkPhysicalDeviceLimits& limits = all.properties.limits;
  const bool subgroup_arithmetic =
      (v11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_ARITHMETIC_BIT) != 0;

  GpuCapabilities result(
      {{"maxComputeSharedMemorySize", limits.maxComputeSharedMemorySize},
       {"maxComputeWorkGroupInvocations", limits.maxComputeWorkGroupInvocations},
       {"maxMemoryAllocationSize", std::min<uint64_t>(v11.maxMemoryAllocationSize, INT64_MAX)},
       {"maxPerStageDescriptorStorageBuffers", limits.maxPerStageDescriptorStorageBuffers},
       {"maxPushConstantsSize", limits.maxPushConstantsSize},
       {"maxStorageBufferRange", limits.maxStorageBufferRange},
       {"maxUniformBufferRange", limits.maxUniformBufferRange},
       {"shaderSMCount", units.shaderSMCount},
       {"shaderSignedZeroInfNanPreserveFloat32", v12.shaderSignedZeroInfNanPreserveFloat32},
       {"subgroupArithmetic", subgroup_arithmetic ? 1 : 0},
       {"subgroupSize", v11.subgroupSize}});
  for (size_t axis = 0; axis < 3; ++axis) {
    result.raise(fmt::format("maxComputeWorkGroupCount.{}", kAxisNames[axis]),
                 limits.maxComputeWorkGroupCount[axis]);
    result.raise(fmt::format("maxComputeWorkGroupSize.{}", kAxisNames[axis]),
                 limits.maxComputeWorkGroupSize[axis]);
  }
  Features features(extensions);
  api.GetPhysicalDeviceFeatures2(device, &features.chain);
  for (const auto& [name, offered] : features.by_name()) result.raise(name, *offered);
  read_matrix_shapes(api, device, result);
  return result;
}

}  // namespace

Features::Features(const std::vector<const char*>& extensions) {
  const auto link = [&](std::string_view name, auto& structure) {
    if (contains(extensions, name)) structure.pNext = std::exchange(v12.pNext, &structure);
  };
  link(VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME, matrices);
  link(VK_KHR_SHADER_BFLOAT16_EXTENSION_NAME, bfloat16);
  link(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME, subgroups);
}

std::vector<std::pair<std::string_view, VkBool32*>> Features::by_name() {
  return {{"bufferDeviceAddress", &v12.bufferDeviceAddress},
          {"computeFullSubgroups", &subgroups.computeFullSubgroups},
          {"cooperativeMatrix", &matrices.cooperativeMatrix},
          {"shaderBFloat16CooperativeMatrix", &bfloat16.shaderBFloat16CooperativeMatrix},
          {"shaderBFloat16Type", &bfloat16.shaderBFloat16Type},
          {"shaderFloat16", &v12.shaderFloat16},
          {"vulkanMemoryModel", &v12.vulkanMemoryModel},
          // Once that is enabled, every shader's atomics need this.
          {"vulkanMemoryModelDeviceScope", &v12.vulkanMemoryModelDeviceScope},
          {"shaderFloat64", &chain.features.shaderFloat64},
          {"shaderInt8", &v12.shaderInt8},
          {"shaderInt16", &chain.features.shaderInt16},
          {"shaderInt64", &chain.features.shaderInt64},
          {"storageBuffer16BitAccess", &v11.storageBuffer16BitAccess},
          {"storageBuffer8BitAccess", &v12.storageBuffer8BitAccess}};
}

std::vector<PhysicalDevice> physical_devices() {
  const std::shared_ptr<const Api> api = Api::open();
  std::vector<PhysicalDevice> devices;
  for (VkPhysicalDevice handle : enumerate<VkPhysicalDevice>([&](uint32_t* count, auto items) {
         api->EnumeratePhysicalDevices(api->instance, count, items);
       })) {
    VkPhysicalDeviceProperties properties;
    api->GetPhysicalDeviceProperties(handle, &properties);
    const auto families = enumerate<VkQueueFamilyProperties>([&](uint32_t* count, auto items) {
      api->GetPhysicalDeviceQueueFamilyProperties(handle, count, items);
    });
    const auto family = std::ranges::find_if(
        families, [](const auto& it) { return (it.queueFlags & VK_QUEUE_COMPUTE_BIT) != 0; });
    if (properties.apiVersion < VK_API_VERSION_1_2 || family == families.end()) continue;
    std::vector<const char*> extensions = {VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME,
                                           VK_KHR_SHADER_BFLOAT16_EXTENSION_NAME,
                                           VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME};
    std::erase_if(extensions, [&](const char* name) { return !has_extension(*api, handle, name); });
    devices.push_back({api, handle, properties, static_cast<uint32_t>(family - families.begin()),
                       extensions, read_capabilities(*api, handle, extensions)});
  }
  std::ranges::stable_sort(devices, {}, [](const PhysicalDevice& device) {
    return index_of(kTypes, device.properties.deviceType);
  });
  return devices;
}

PhysicalDevice choose_physical_device(std::string_view choice) {
  const std::vector<PhysicalDevice> devices = physical_devices();
  if (devices.empty()) fail("this machine has no device with Vulkan 1.2");
  const bool by_number = !choice.empty() && choice.size() <= 2 &&
                         choice.find_first_not_of("0123456789") == std::string::npos;
  std::vector<std::string> names;
  for (const PhysicalDevice& device : devices) {
    const char* name = device.properties.deviceName;
    if (by_number ? choice == fmt::to_string(names.size())
                  : strcasestr(name, std::string(choice).c_str()) != nullptr)
      return device;
    names.push_back(fmt::format("{} ({})", names.size(), name));
  }
  fail("there is no Vulkan device '{}'; choose {}", choice, fmt::join(names, ", "));
}

}  // namespace weft::vulkan

std::vector<weft::DeviceInfo> weft::vulkan_devices() {
  return mapped(vulkan::physical_devices(), [](const vulkan::PhysicalDevice& device) {
    const size_t type = index_of(vulkan::kTypes, device.properties.deviceType);
    const auto& values = device.capabilities.values();
    return DeviceInfo{device.properties.deviceName,
                      std::string(vulkan::kTypeNames[type]),
                      {values.begin(), values.end()}};
  });
}
