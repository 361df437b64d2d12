#include "runtime/vulkan/api.h"

#include <dlfcn.h>

#include <mutex>

namespace weft::vulkan {

std::shared_ptr<const Api> Api::open() {
  static std::mutex mutex;
  static std::weak_ptr<const Api> current;
  const std::scoped_lock lock(mutex);
  std::shared_ptr<const Api> api = current.lock();
  if (!api) current = api = std::make_shared<const Api>();
  return api;
}

Api::Api() {
  void* loader = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);
  if (loader == nullptr) fail("cannot open the Vulkan loader: {}", dlerror());
  const auto find =
      reinterpret_cast<PFN_vkGetInstanceProcAddr>(dlsym(loader, "vkGetInstanceProcAddr"));
  auto application = blank<VkApplicationInfo>(VK_STRUCTURE_TYPE_APPLICATION_INFO);
  application.pEngineName = "Weft";
  application.apiVersion = VK_API_VERSION_1_2;
  auto info = blank<VkInstanceCreateInfo>(VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO);
  info.pApplicationInfo = &application;
  const auto create = reinterpret_cast<PFN_vkCreateInstance>(find(nullptr, "vkCreateInstance"));
  check(create(&info, nullptr, &instance), "start Vulkan");
#define WEFT_LOAD(name) name = reinterpret_cast<PFN_vk##name>(find(instance, "vk" #name));
  WEFT_VULKAN_FUNCTIONS(WEFT_LOAD)
#undef WEFT_LOAD
}

Api::~Api() { DestroyInstance(instance, nullptr); }

void check(VkResult result, std::string_view action) {
  if (result >= VK_SUCCESS) return;
  switch (result) {
    case VK_ERROR_DEVICE_LOST:
      fail("cannot {}: the Vulkan device was lost; load the model again", action);
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
      fail("cannot {}: the Vulkan device is out of memory", action);
    case VK_ERROR_OUT_OF_HOST_MEMORY: fail("cannot {}: out of memory", action);
    case VK_ERROR_INCOMPATIBLE_DRIVER: fail("cannot {}: no Vulkan driver is installed", action);
    default: fail("cannot {}: Vulkan error {}", action, static_cast<int>(result));
  }
}

}  // namespace weft::vulkan
