#pragma once

#include "graph/ir.h"

namespace weft::driver {

/// Where the results of calls and copies lie in one device's arena. Offsets are expressions over
/// symbols, so one plan serves every input shape.
struct MemoryPlan {
  std::unordered_map<Buffer, Expr> offsets;
  Expr bytes = 0;
};

/// Lets tensors share memory when their lifetimes do not meet. A view keeps its source alive, and a
/// function's results live to the end. A GPU's parameters lie in its arena. On the host, a result
/// that is elsewhere or a parameter gets room for a copy.
MemoryPlan plan_memory(const graph::Function& function,
                       const VirtualDevice& device = VirtualDevice::host());

int64_t alignment_on(const VirtualDevice& device);

/// The tensor whose memory each view, or each extended cache, shares.
std::unordered_map<Buffer, Buffer> find_view_sources(const graph::Function& function);

Expr bytes_of(const Buffer& tensor);

}  // namespace weft::driver
