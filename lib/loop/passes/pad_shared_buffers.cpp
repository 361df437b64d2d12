#include "loop/passes/passes.h"

namespace weft::loop {

void pad_shared_buffers(Kernel& kernel) {
  constexpr int64_t kVectorBytes = 16;
  for (const Allocate& allocation : allocations_of(kernel.body)) {
    const Buffer& buffer = allocation.buffer;
    Shape shape = buffer.shape();
    if (allocation.scope != Scope::Shared || shape.empty() ||
        product({shape.begin(), shape.end() - 1}) == 1)
      continue;
    const int64_t vector = kVectorBytes / size_of(buffer.type());
    if (shape.back() % (2 * vector) != 0) continue;
    shape.back() = shape.back() + vector;
    replace_buffer(kernel.body, buffer, Buffer(buffer.name(), buffer.type(), shape),
                   std::identity());
  }
}

}  // namespace weft::loop
