#include <cstring>

#include "runtime/vulkan/device.h"

namespace weft {
namespace {

const vulkan::Buffer& holding(const DeviceMemory& memory, int64_t bytes) {
  if (!memory.state || bytes < 0 || bytes > memory.size())
    fail("the device memory has {} bytes, not {}", memory.size(), bytes);
  return memory.state->buffer;
}

}  // namespace

int64_t DeviceMemory::size() const { return state ? state->buffer.size() : 0; }

void* DeviceMemory::mapped() const { return state ? state->buffer.data() : nullptr; }

void DeviceMemory::write(const void* from, int64_t bytes) const {
  holding(*this, bytes).write({static_cast<const char*>(from), static_cast<size_t>(bytes)});
}

void DeviceMemory::read(void* to, int64_t bytes) const {
  const vulkan::Buffer& buffer = holding(*this, bytes);
  const vulkan::Buffer visible =
      mapped() != nullptr ? buffer
                          : vulkan::Buffer(*buffer.device(), bytes, MemoryScope::HostVisible);
  if (mapped() == nullptr) vulkan::copy({buffer}, {visible}, bytes);
  std::copy_n(visible.data(), bytes, static_cast<char*>(to));
}

}  // namespace weft
