#pragma once

#include "runtime/cpu/pages.h"
#include "runtime/vulkan/device.h"

namespace weft {

/// The memory of one artifact::Cache, on the host or on a device.
class CacheMemory {
 public:
  /// Makes room, with some to spare. A cache that is `in_use` keeps its content, and refuses rows
  /// of another size.
  void reserve(vulkan::Device* device, int64_t bytes, int64_t row_bytes, bool in_use);

  char* host() const { return pages_.data(); }
  const vulkan::Buffer& buffer() const { return buffer_; }

 private:
  cpu::Pages pages_;
  vulkan::Buffer buffer_;
  int64_t capacity_ = -1;
  int64_t row_bytes_ = 0;
};

}  // namespace weft
