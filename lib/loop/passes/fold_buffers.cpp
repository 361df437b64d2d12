#include "arith/simplify.h"
#include "loop/accesses.h"
#include "loop/passes/passes.h"

namespace weft::loop {
namespace {

/// The size of a ring for one axis, if all accesses lie in a window that only slides forwards as
/// `step` advances. Those before the loop count as part of its first iteration.
std::optional<int64_t> ring_size(const ScratchUse& use, size_t axis, const Axis& step,
                                 size_t statement) {
  Simplifier simplify(use.outer_loops);
  simplify.bind(step);
  std::vector<Interval> each_step;
  std::vector<Interval> first_step;
  for (const Access& access : use.accesses) {
    for (const Axis& loop : access.inner_loops) simplify.bind(loop);
    std::vector<Expr> inner = vars_of(access.inner_loops);
    std::erase(inner, step.var);
    const Interval touched = simplify.relax(access.indices[axis], inner);
    if (!touched.min || !touched.max || access.indices[axis].reads_memory()) return std::nullopt;
    first_step.push_back({weft::substitute(touched.min, {{step.var, 0}}),
                          weft::substitute(touched.max, {{step.var, 0}})});
    if (access.statement != statement) continue;
    for (const Expr& end : {touched.min, touched.max}) {
      const auto slope = linear_coefficient(end, step.var);
      if (!slope || !simplify.proves(le(0, *slope))) return std::nullopt;
    }
    each_step.push_back(touched);
  }
  const Expr& extent = use.buffer.shape()[axis];
  const auto window = simplify.cover(each_step, extent);
  if (!window) return std::nullopt;
  const Expr start = weft::substitute(window->origin, {{step.var, 0}});
  const auto starts_within = [&](const Interval& touched) {
    return simplify.proves(le(start, touched.min) & lt(touched.max, start + window->extent));
  };
  if (!std::ranges::all_of(first_step, starts_within)) return std::nullopt;
  const auto size = static_cast<int64_t>(std::bit_ceil<uint64_t>(*window->extent.as_integer()));
  return size < extent.as_integer().value_or(INT64_MAX) ? std::optional(size) : std::nullopt;
}

}  // namespace

void fold_buffers(Kernel& kernel) {
  shrink_scratch(kernel, [](const ScratchUse& use) {
    Window window = Window::whole(use.buffer);
    const Access& last = use.accesses.back();
    if (!last.in_serial_loop) return window;
    for (size_t axis = 0; axis < use.buffer.rank(); ++axis) {
      if (const auto size = ring_size(use, axis, last.inner_loops.front(), last.statement)) {
        window.shape[axis] = *size;
        window.ring_axis = axis;
        break;
      }
    }
    return window;
  });
}

}  // namespace weft::loop
