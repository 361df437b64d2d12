#pragma once

#include "graph/ir.h"

namespace weft::graph {

/// Why a GPU cannot compute a formula, if it cannot.
std::optional<std::string> gpu_obstacle(const Binding& binding, const GpuCapabilities& gpu);

}  // namespace weft::graph
