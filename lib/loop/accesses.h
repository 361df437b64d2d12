#pragma once

#include "loop/ir.h"

namespace weft::loop {

/// A load or store of a scratch buffer.
struct Access {
  std::vector<Expr> indices;
  /// The loops around it that start within the buffer's lifetime, outermost first.
  std::vector<Axis> inner_loops;
  /// Which of the statements beside the allocation holds it, and whether that is a serial loop.
  size_t statement = 0;
  bool in_serial_loop = false;
};

struct ScratchUse {
  Buffer buffer;
  /// The loops whose variables stand still while the buffer lives: those around the allocation, and
  /// those over the workgroups or threads that each have a buffer of their own.
  std::vector<Axis> outer_loops;
  std::vector<Access> accesses;
};

/// A smaller shape for a buffer, and the old index that each new axis starts at.
struct Window {
  Shape shape;
  std::vector<Expr> origin;
  /// An axis whose indices wrap around.
  std::optional<size_t> ring_axis{};

  static Window whole(const Buffer& buffer) {
    return {buffer.shape(), std::vector<Expr>(buffer.rank(), 0)};
  }
};

/// Collects the accesses of each local buffer, and moves it to the window that `choose` gives.
/// Buffers that a block still writes are left alone, since a block's domain is its buffer's shape.
void shrink_scratch(Kernel& kernel, const std::function<Window(const ScratchUse&)>& choose);

}  // namespace weft::loop
