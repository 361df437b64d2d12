#pragma once

#include <cstdint>
#include <memory>

namespace weft {

enum class MemoryScope : uint8_t {
  DeviceLocal,  ///< The fastest for the device.
  HostVisible,  ///< Also mapped into this process.
};

/// Memory on a Vulkan device, from Model::allocate or a session's output. Copies share it.
class DeviceMemory {
 public:
  int64_t size() const;
  /// Null unless the memory is host-visible.
  void* mapped() const;

  /// These copy from the start of the memory, and return when they are done.
  void write(const void* from, int64_t bytes) const;
  void read(void* to, int64_t bytes) const;

  struct State;
  std::shared_ptr<const State> state;
};

}  // namespace weft
