#include "arith/simplify.h"
#include "loop/accesses.h"
#include "loop/passes/passes.h"

namespace weft::loop {
namespace {

/// A constant above this is a bound on some symbol, not a size that anyone wants allocated.
constexpr int64_t kMaxConstantExtent = 1 << 20;

/// The origin and extent that cover every access along one axis, if that is a gain.
std::optional<std::pair<Expr, Expr>> touched_region(const ScratchUse& use, size_t axis) {
  Simplifier simplify(use.outer_loops);
  Expr origin;
  std::vector<Expr> ends;
  for (const Access& access : use.accesses) {
    if (access.indices[axis].reads_memory()) return std::nullopt;
    for (const Axis& loop : access.inner_loops) simplify.bind(loop);
    const Interval touched = simplify.relax(access.indices[axis], vars_of(access.inner_loops));
    if (!touched.min || !touched.max || touched.min.reads_memory()) return std::nullopt;
    origin = origin ? simplify(min(origin, touched.min)) : touched.min;
    append_unique(ends, touched.max);
  }
  int64_t extent = 1;
  for (const Expr& end : ends) extent = std::max(extent, simplify.range_of(end - origin + 1).max);
  const auto old_extent = use.buffer.shape()[axis].as_integer();
  if (extent >= old_extent.value_or(kMaxConstantExtent)) return std::nullopt;
  return std::pair(origin, Expr(extent));
}

}  // namespace

void resize_buffers(Kernel& kernel) {
  shrink_scratch(kernel, [](const ScratchUse& use) {
    Window window{use.buffer.shape(), std::vector<Expr>(use.buffer.rank(), 0)};
    for (size_t axis = 0; axis < use.buffer.rank(); ++axis) {
      if (const auto region = touched_region(use, axis)) {
        std::tie(window.origin[axis], window.shape[axis]) = *region;
      }
    }
    return window;
  });
}

}  // namespace weft::loop
