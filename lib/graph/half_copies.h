#pragma once

#include "graph/packing.h"

namespace weft::graph {

/// Stores as float16 the activations that only contractions read, once those round them anyway.
class HalfCopies {
 public:
  explicit HalfCopies(const Function& function);

  /// A product that reads such copies where it can. Their producers' epilogues will write them.
  Expr read_from(const Expr& product, const std::unordered_set<Buffer>& weights,
                 Packer& packer) const;

 private:
  std::unordered_map<Buffer, Formula> paddings_;
  std::unordered_set<Buffer> candidates_;
};

}  // namespace weft::graph
