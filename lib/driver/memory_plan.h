#pragma once

#include "driver/lifetimes.h"

namespace weft::driver {

/// Where the results of calls and copies lie in one device's arena. Offsets are expressions over
/// symbols, so one plan serves every input shape.
struct MemoryPlan {
  std::unordered_map<Buffer, Expr> offsets;
  Expr bytes = 0;
};

/// Lets tensors share memory when their lifetimes do not meet.
MemoryPlan plan_memory(const graph::Module& module, const graph::Function& function,
                       const VirtualDevice& device = VirtualDevice::host());

int64_t alignment_on(const VirtualDevice& device);
Expr bytes_of(const Buffer& tensor);

}  // namespace weft::driver
