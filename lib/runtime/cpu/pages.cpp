#include "runtime/cpu/pages.h"

#include <sys/mman.h>

#include "base/support.h"

namespace weft::cpu {

void Pages::reserve(int64_t bytes) {
  if (bytes <= size_) return;
  constexpr int64_t kHugePage = 2 << 20;
  // A masked load is a hundred times slower when its unused lanes lie on a page that is not
  // present, as a window's padding may. So the pages around the memory are mapped too, to the zero
  // page.
  constexpr int64_t kMargin = 256 << 10;
  const int64_t alignment = bytes >= kHugePage / 4 ? kHugePage : 4096;
  const int64_t rounded = round_up(bytes, alignment);
  const size_t length = rounded + alignment + 2 * kMargin;
  *this = {};
  void* start = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) fail("out of memory: cannot allocate {} bytes", bytes);
  mapping_ = std::shared_ptr<void>(start, [length](void* pages) { munmap(pages, length); });
  data_ = static_cast<char*>(start) + kMargin;
  data_ += floor_mod(-reinterpret_cast<intptr_t>(data_), alignment);
  size_ = bytes;
  if (alignment == kHugePage) madvise(data_, rounded, MADV_HUGEPAGE);
  for (int64_t offset = 0; offset < kMargin; offset += 4096) {
    const volatile char* around = data_;
    std::ignore = around[offset - kMargin] + around[bytes + offset];
  }
}

bool Pages::holds(const void* address) const {
  return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(data_) <
         static_cast<uintptr_t>(size_);
}

}  // namespace weft::cpu
