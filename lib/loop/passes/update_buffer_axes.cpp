#include "arith/visit.h"
#include "loop/accesses.h"
#include "loop/passes/passes.h"

namespace weft::loop {

void update_buffer_axes(Kernel& kernel) {
  shrink_scratch(kernel, [](const ScratchUse& use) {
    Window window = Window::whole(use.buffer);
    for (size_t axis = 0; axis < use.buffer.rank(); ++axis) {
      const Expr& index = use.accesses.front().indices[axis];
      const auto is_fixed = [&](const Access& access) {
        return access.indices[axis] == index && !uses_any(index, vars_of(access.inner_loops));
      };
      if (index.reads_memory() || !std::ranges::all_of(use.accesses, is_fixed)) continue;
      window.shape[axis] = 1;
      window.origin[axis] = index;
    }
    return window;
  });
}

}  // namespace weft::loop
