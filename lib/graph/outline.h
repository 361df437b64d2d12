#pragma once

#include "graph/ir.h"

namespace weft::graph {

/// Makes a function of some bindings, and the call that takes their place. Its results are the
/// values that have users elsewhere.
class Outliner {
 public:
  explicit Outliner(const Function& caller);

  std::pair<Function, Binding> outline(Call::Kind kind, std::string name,
                                       std::vector<Binding> bindings) const;

 private:
  std::unordered_map<Buffer, int64_t> users_;
  std::unordered_map<Buffer, Value> values_;
};

}  // namespace weft::graph
