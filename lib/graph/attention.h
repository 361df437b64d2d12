#pragma once

#include "graph/ir.h"

namespace weft::graph {

/// Whether `stages` can be one GPU kernel: a product, work on its rows, and a product of those rows
/// with an optional epilogue. If so, gives the products tiles that span the rows. `users` counts
/// the readers in the whole function, of which only the last stage may have any elsewhere.
bool tile_as_attention(std::vector<Binding>& stages,
                       const std::unordered_map<Buffer, int64_t>& users,
                       const std::unordered_set<Buffer>& weights, const Target& target);

}  // namespace weft::graph
