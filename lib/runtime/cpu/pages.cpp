#include "runtime/cpu/pages.h"

#include <sys/mman.h>

#include "base/support.h"

namespace weft::cpu {

void Pages::reserve(int64_t bytes) {
  if (bytes <= size_) return;
  constexpr int64_t kHugePage = 2 << 20;
  const bool huge = bytes >= kHugePage / 4;
  const size_t length = static_cast<size_t>(bytes) + (huge ? 2 * kHugePage : 0);
  *this = {};
  void* start = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) fail("out of memory: cannot allocate {} bytes", bytes);
  mapping_ = std::shared_ptr<void>(start, [length](void* pages) { munmap(pages, length); });
  if (huge) {
    size_t space = length;
    std::align(kHugePage, bytes, start, space);
    madvise(start, space, MADV_HUGEPAGE);
  }
  data_ = static_cast<char*>(start);
  size_ = bytes;
}

bool Pages::holds(const void* address) const {
  return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(data_) <
         static_cast<uintptr_t>(size_);
}

}  // namespace weft::cpu
