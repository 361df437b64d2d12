/// A logical device, and the memory and commands that live on one.
#pragma once

#include <atomic>
#include <mutex>

#include "runtime/vulkan/physical_device.h"

namespace weft::vulkan {

/// Owns a Vulkan object, and keeps its device alive.
template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

/// Safe to share between threads.
class Device : public std::enable_shared_from_this<Device> {
 public:
  /// Models on the same physical device share one of these, until it is lost.
  static std::shared_ptr<Device> open(std::string_view choice);

  explicit Device(const PhysicalDevice& chosen);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  template <class Info, class Handle, class Destroy>
  Owned<Handle> create(VkResult (*make)(VkDevice, const Info*, const VkAllocationCallbacks*,
                                        Handle*),
                       Destroy destroy, const Info& info, std::string_view action) {
    Handle object = VK_NULL_HANDLE;
    check(make(handle, &info, nullptr, &object), action);
    return own(object, destroy);
  }

  template <class Handle, class Destroy>
  Owned<Handle> own(Handle object, Destroy destroy) {
    return {object, [device = shared_from_this(), destroy](Handle dead) {
              destroy(device->handle, dead, nullptr);
            }};
  }

  void submit(VkCommandBuffer commands, VkFence fence);
  void wait_for(VkFence fence);

  const PhysicalDevice physical;
  const Api& api;
  VkDevice handle = VK_NULL_HANDLE;

 private:
  void check_run(VkResult result);

  VkQueue queue_ = VK_NULL_HANDLE;
  std::mutex queue_mutex_;
  std::atomic<bool> lost_ = false;
};

/// A buffer with memory of its own. Copies share it.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Device& device, int64_t bytes, MemoryScope scope);

  /// A device-local copy of `bytes`.
  static Buffer upload(Device& device, std::string_view bytes);

  void write(std::string_view bytes) const;

  Device* device() const { return device_; }
  VkBuffer handle() const { return buffer_.get(); }
  int64_t size() const { return size_; }
  /// Zero on a device without buffer addresses.
  uint64_t address() const { return address_; }
  /// Null unless the memory is host-visible.
  char* data() const { return data_; }

 private:
  Device* device_ = nullptr;
  Owned<VkDeviceMemory> memory_;
  Owned<VkBuffer> buffer_;
  int64_t size_ = -1;
  uint64_t address_ = 0;
  char* data_ = nullptr;
};

/// Where a tensor starts in a buffer, if it is in one.
struct Place {
  Buffer buffer{};
  int64_t offset = 0;

  explicit operator bool() const { return buffer.handle() != VK_NULL_HANDLE; }
  bool operator==(const Place& other) const {
    return buffer.handle() == other.buffer.handle() && offset == other.offset;
  }
};

/// Copies within one device, and waits.
void copy(const Place& from, const Place& to, int64_t bytes);

/// A command buffer that is recorded once, and can then run any number of times.
class Commands {
 public:
  /// Starts recording, behind a barrier against all earlier work.
  explicit Commands(Device& device);

  /// Forgets what was recorded, for all copies of this, and starts again.
  void restart() const;

  VkCommandBuffer handle() const { return handle_; }
  /// Makes what follows wait for, and see, everything before it.
  void barrier() const;
  void copy(const Place& from, const Place& to, int64_t bytes) const;
  /// Ends the recording. The host will see what it wrote.
  void finish() const;
  /// Each start must be waited for.
  void start() const { device_->submit(handle_, fence_.get()); }
  void wait() const { device_->wait_for(fence_.get()); }

 private:
  void barrier_before(VkPipelineStageFlags stages, VkAccessFlags accesses) const;

  Device* device_;
  Owned<VkCommandPool> pool_;
  Owned<VkFence> fence_;
  VkCommandBuffer handle_ = VK_NULL_HANDLE;
};

}  // namespace weft::vulkan

struct weft::DeviceMemory::State {
  vulkan::Buffer buffer;
};
