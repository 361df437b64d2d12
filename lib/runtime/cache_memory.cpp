#include "runtime/cache_memory.h"

#include "base/support.h"

namespace weft {

void CacheMemory::reserve(vulkan::Device* device, int64_t bytes, int64_t row_bytes, bool in_use) {
  if (in_use && row_bytes != row_bytes_)
    fail("the batch size has changed, and the cache is not empty; truncate it to 0 first");
  row_bytes_ = row_bytes;
  if (bytes <= capacity_) return;

  constexpr int64_t kLeastBytes = 256 << 10;
  const int64_t capacity = std::max(bytes + bytes / 2, kLeastBytes);
  const int64_t kept = in_use ? capacity_ : 0;
  if (device != nullptr) {
    vulkan::Buffer larger(*device, capacity, MemoryScope::DeviceLocal);
    if (kept > 0) vulkan::copy({buffer_}, {larger}, kept);
    buffer_ = std::move(larger);
  } else {
    cpu::Pages larger;
    larger.reserve(capacity);
    std::copy_n(pages_.data(), kept, larger.data());
    pages_ = std::move(larger);
  }
  capacity_ = capacity;
}

}  // namespace weft
