#pragma once

#include "graph/ir.h"

namespace weft::graph {

/// Says whether a kernel stays within the storage buffers that its device can bind.
class BindingLimit {
 public:
  BindingLimit(const Function& function, const Target& target);

  /// `values` are the formulas' values, and `inner` the tensors that only the kernel itself needs.
  bool allows(const VirtualDevice& device, const std::vector<Expr>& values, int64_t outputs = 1,
              const std::vector<Buffer>& inner = {}) const;

  /// How many the values read. A checked index reports through one of its own.
  int64_t buffers_needed(const std::vector<Expr>& values,
                         const std::vector<Buffer>& inner = {}) const;
  /// Whether the device can compute what `binding` does.
  bool can_compute(const VirtualDevice& device, const Binding& binding) const;

 private:
  const Target& target_;
  std::unordered_set<Buffer> by_value_;
};

}  // namespace weft::graph
