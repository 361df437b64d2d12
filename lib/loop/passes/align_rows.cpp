#include "arith/simplify.h"
#include "loop/passes/passes.h"

namespace weft::loop {

void align_rows(Kernel& kernel, const Target& target) {
  for (const auto& [buffer, scope] : allocations_of(kernel.body)) {
    Shape shape = buffer.shape();
    const int64_t lanes = target.lanes(buffer.type());
    if (target.is_gpu() || scope != Scope::Local || shape.size() < 2 ||
        typical_size(shape.back()) < 2 * lanes)
      continue;
    shape.back() = simplify(ceil_div(shape.back(), lanes) * lanes);
    if (shape != buffer.shape())
      replace_buffer(kernel.body, buffer, Buffer(buffer.name(), buffer.type(), shape),
                     std::identity());
  }
}

}  // namespace weft::loop
