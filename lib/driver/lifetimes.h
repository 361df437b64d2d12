#pragma once

#include "graph/ir.h"

namespace weft::driver {

/// A piece of an arena, and the steps of the function for which it is taken.
struct Allocation {
  std::vector<Buffer> tensors;  // Each overwrites the one before.
  size_t first_step;
  size_t last_step;
  size_t stage;  // How many extents have been measured by its first step.
};

/// What a function needs of one device's arena, in the order of their first steps.
///
/// A view keeps its source alive, and a function's results live to the end. A GPU's parameters lie
/// in its arena. On the host, a result that is elsewhere or a parameter gets room for a copy, and a
/// kernel overwrites an operand that it is the last to read, if it does so element by element.
std::vector<Allocation> find_lifetimes(const graph::Module& module, const graph::Function& function,
                                       const VirtualDevice& device);

/// The tensor whose memory each view, or each extended cache, shares.
std::unordered_map<Buffer, Buffer> find_view_sources(const graph::Function& function);

}  // namespace weft::driver
