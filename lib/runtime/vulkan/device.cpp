#include "runtime/vulkan/device.h"

#include <chrono>

#include "base/artifact.h"

namespace weft::vulkan {
namespace {

constexpr VkPipelineStageFlags kWorkStages =
    VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
constexpr VkAccessFlags kWrites = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;

uint32_t find_memory_type(const Device& device, uint32_t allowed, MemoryScope scope) {
  constexpr VkMemoryPropertyFlags kCoherent =
      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  using Preferences = std::array<VkMemoryPropertyFlags, 2>;
  VkPhysicalDeviceMemoryProperties types;
  device.api.GetPhysicalDeviceMemoryProperties(device.physical.handle, &types);
  // The host reads uncached memory very slowly.
  for (const VkMemoryPropertyFlags wanted :
       scope == MemoryScope::HostVisible
           ? Preferences{kCoherent | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, kCoherent}
           : Preferences{VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0}) {
    for (uint32_t type = 0; type < types.memoryTypeCount; ++type) {
      if ((allowed >> type & 1) != 0 && (types.memoryTypes[type].propertyFlags & wanted) == wanted)
        return type;
    }
  }
  fail("the Vulkan device has no suitable memory");
}

}  // namespace

std::shared_ptr<Device> Device::open(std::string_view choice) {
  static std::mutex mutex;
  static std::map<VkPhysicalDevice, std::weak_ptr<Device>> current;
  const PhysicalDevice chosen = choose_physical_device(choice);
  const std::scoped_lock lock(mutex);
  std::shared_ptr<Device> device = current[chosen.handle].lock();
  if (!device || device->lost_) current[chosen.handle] = device = std::make_shared<Device>(chosen);
  return device;
}

Device::Device(const PhysicalDevice& chosen) : physical(chosen), api(*physical.api) {
  Features features(physical.extensions);
  for (const auto& [name, enabled] : features.by_name()) *enabled = physical.capabilities[name];
  const float priority = 1;
  auto queue = blank<VkDeviceQueueCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO);
  queue.queueFamilyIndex = physical.queue_family;
  queue.queueCount = 1;
  queue.pQueuePriorities = &priority;
  auto info = blank<VkDeviceCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, &features.chain);
  info.queueCreateInfoCount = 1;
  info.pQueueCreateInfos = &queue;
  info.enabledExtensionCount = physical.extensions.size();
  info.ppEnabledExtensionNames = physical.extensions.data();
  check(api.CreateDevice(physical.handle, &info, nullptr, &handle), "open the device");
  api.GetDeviceQueue(handle, physical.queue_family, 0, &queue_);
}

Device::~Device() { api.DestroyDevice(handle, nullptr); }

void Device::submit(VkCommandBuffer commands, VkFence fence) {
  auto info = blank<VkSubmitInfo>(VK_STRUCTURE_TYPE_SUBMIT_INFO);
  info.commandBufferCount = 1;
  info.pCommandBuffers = &commands;
  check_run(api.ResetFences(handle, 1, &fence));
  const std::scoped_lock lock(queue_mutex_);
  check_run(api.QueueSubmit(queue_, 1, &info, fence));
}

void Device::wait_for(VkFence fence) {
  // Waking from a blocking wait takes tens of microseconds. A software device needs this CPU.
  const bool spins = physical.properties.deviceType != VK_PHYSICAL_DEVICE_TYPE_CPU;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(spins ? 5 : 0);
  while (std::chrono::steady_clock::now() < deadline &&
         api.GetFenceStatus(handle, fence) == VK_NOT_READY) {
  }
  check_run(api.WaitForFences(handle, 1, &fence, VK_TRUE, UINT64_MAX));
}

void Device::check_run(VkResult result) {
  if (result == VK_ERROR_DEVICE_LOST) lost_ = true;
  check(result, "run on the device");
}

Buffer::Buffer(Device& device, int64_t bytes, MemoryScope scope) : device_(&device), size_(bytes) {
  const Api& api = device.api;
  const std::string action = fmt::format("allocate {} bytes", bytes);
  // An empty tensor at the very end still has something to bind.
  const int64_t padded = round_up(bytes + 1, artifact::kGpuAlignment) + artifact::kGpuAlignment;
  if (const int64_t limit = device.physical.capabilities["maxMemoryAllocationSize"];
      padded > limit) {
    fail("cannot {}: the Vulkan device is out of memory; its maxMemoryAllocationSize is {}", action,
         limit);
  }
  const bool has_address = device.physical.capabilities.has("bufferDeviceAddress");
  auto info = blank<VkBufferCreateInfo>(VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO);
  info.size = padded;
  info.usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT |
               VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT;
  if (has_address) info.usage |= VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;
  buffer_ = device.create(api.CreateBuffer, api.DestroyBuffer, info, action);

  VkMemoryRequirements needs;
  api.GetBufferMemoryRequirements(device.handle, handle(), &needs);
  auto flags = blank<VkMemoryAllocateFlagsInfo>(VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO);
  flags.flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT;
  auto allocation = blank<VkMemoryAllocateInfo>(VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                                has_address ? &flags : nullptr);
  allocation.allocationSize = needs.size;
  allocation.memoryTypeIndex = find_memory_type(device, needs.memoryTypeBits, scope);
  memory_ = device.create(api.AllocateMemory, api.FreeMemory, allocation, action);
  check(api.BindBufferMemory(device.handle, handle(), memory_.get(), 0), action);

  if (scope == MemoryScope::HostVisible) {
    check(api.MapMemory(device.handle, memory_.get(), 0, VK_WHOLE_SIZE, 0,
                        reinterpret_cast<void**>(&data_)),
          action);
  }
  auto query = blank<VkBufferDeviceAddressInfo>(VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO);
  query.buffer = handle();
  if (has_address) address_ = api.GetBufferDeviceAddress(device.handle, &query);
}

Buffer Buffer::upload(Device& device, std::string_view bytes) {
  Buffer result(device, std::ssize(bytes), MemoryScope::DeviceLocal);
  result.write(bytes);
  return result;
}

void Buffer::write(std::string_view bytes) const {
  if (data_ != nullptr) return void(bytes.copy(data_, bytes.size()));
  constexpr int64_t kPiece = 16 << 20;
  const Buffer staging(*device_, std::min(std::ssize(bytes), kPiece), MemoryScope::HostVisible);
  for (int64_t offset = 0; offset < std::ssize(bytes); offset += kPiece) {
    copy({staging}, {*this, offset},
         static_cast<int64_t>(bytes.copy(staging.data(), kPiece, offset)));
  }
}

void copy(const Place& from, const Place& to, int64_t bytes) {
  const Commands commands(*to.buffer.device());
  commands.copy(from, to, bytes);
  commands.finish();
  commands.start();
  commands.wait();
}

void Commands::copy(const Place& from, const Place& to, int64_t bytes) const {
  const VkBufferCopy region{static_cast<uint64_t>(from.offset), static_cast<uint64_t>(to.offset),
                            static_cast<uint64_t>(bytes)};
  if (bytes > 0)
    device_->api.CmdCopyBuffer(handle_, from.buffer.handle(), to.buffer.handle(), 1, &region);
}

Commands::Commands(Device& device) : device_(&device) {
  const Api& api = device.api;
  constexpr std::string_view kAction = "record commands";
  auto pool = blank<VkCommandPoolCreateInfo>(VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO);
  pool.queueFamilyIndex = device.physical.queue_family;
  pool_ = device.create(api.CreateCommandPool, api.DestroyCommandPool, pool, kAction);
  fence_ = device.create(api.CreateFence, api.DestroyFence,
                         blank<VkFenceCreateInfo>(VK_STRUCTURE_TYPE_FENCE_CREATE_INFO), kAction);
  auto info = blank<VkCommandBufferAllocateInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO);
  info.commandPool = pool_.get();
  info.commandBufferCount = 1;
  check(api.AllocateCommandBuffers(device.handle, &info, &handle_), kAction);
  restart();
}

void Commands::restart() const {
  constexpr std::string_view kAction = "record commands";
  const auto begin = blank<VkCommandBufferBeginInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO);
  check(device_->api.ResetCommandPool(device_->handle, pool_.get(), 0), kAction);
  check(device_->api.BeginCommandBuffer(handle_, &begin), kAction);
  barrier();
}

void Commands::barrier() const {
  barrier_before(kWorkStages, kWrites | VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT);
}

void Commands::finish() const {
  barrier_before(VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT | VK_ACCESS_HOST_WRITE_BIT);
  check(device_->api.EndCommandBuffer(handle_), "record commands");
}

void Commands::barrier_before(VkPipelineStageFlags stages, VkAccessFlags accesses) const {
  const VkMemoryBarrier memory{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, kWrites, accesses};
  device_->api.CmdPipelineBarrier(handle_, kWorkStages, stages, 0, 1, &memory, 0, nullptr, 0,
                                  nullptr);
}

}  // namespace weft::vulkan
