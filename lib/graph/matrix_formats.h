/// Rewrites contractions for a matrix unit.
#pragma once

#include "graph/packing.h"
#include "graph/windows.h"

namespace weft::graph {

/// Converts both operands to the plan's format, in whole tiles. With `stages_left`, the left one
/// stays an expression, which the kernel evaluates for a few rows at a time.
void pack_matrix_tiles(Formula& formula, const ContractionPlan& plan, bool stages_left,
                       Packer& packer);

/// The same for a GPU, which stages both operands. Only weights are converted beforehand.
void stage_matrix_tiles(Formula& formula, const ContractionPlan& plan, bool by_weights,
                        Packer& packer);

/// The same on a CPU for a convolution, with no copy for each window. A tile's rows must lie evenly
/// in memory, so it also computes the windows that wrap around the image's edge. `formula` becomes
/// the map that leaves those out.
void pack_matrix_windows(Formula& formula, const Windows& windows, const ContractionPlan& plan,
                         Packer& packer);

}  // namespace weft::graph
