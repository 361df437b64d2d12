#pragma once

#include "base/array.h"
#include "graph/ir.h"

namespace weft::graph {

/// Is shown each formula's result.
using Observer = std::function<void(const Value&, const Array&)>;

/// Runs a module one element at a time, with no pass and no generated code: the reference that the
/// rest of the compiler is tested against. Devices are ignored, and caches refused.
std::vector<Array> interpret(const Module& module, const std::vector<Array>& inputs,
                             const Observer& observe = {});

}  // namespace weft::graph
