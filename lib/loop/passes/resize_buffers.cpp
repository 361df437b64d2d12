#include "arith/simplify.h"
#include "loop/accesses.h"
#include "loop/passes/passes.h"

namespace weft::loop {
namespace {

std::optional<Simplifier::Piece> touched_region(const ScratchUse& use, size_t axis) {
  Simplifier simplify(use.outer_loops);
  std::vector<Interval> touched;
  for (const Access& access : use.accesses) {
    if (access.indices[axis].reads_memory()) return std::nullopt;
    for (const Axis& loop : access.inner_loops) simplify.bind(loop);
    touched.push_back(simplify.relax(access.indices[axis], vars_of(access.inner_loops)));
  }
  return simplify.cover(touched, use.buffer.shape()[axis]);
}

}  // namespace

void resize_buffers(Kernel& kernel) {
  shrink_scratch(kernel, [](const ScratchUse& use) {
    Window window = Window::whole(use.buffer);
    for (size_t axis = 0; axis < use.buffer.rank(); ++axis) {
      if (const auto region = touched_region(use, axis)) {
        window.origin[axis] = region->origin;
        window.shape[axis] = region->extent;
      }
    }
    return window;
  });
}

}  // namespace weft::loop
