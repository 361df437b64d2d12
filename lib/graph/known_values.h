#pragma once

#include "graph/ir.h"

namespace weft::graph {

/// Works out the elements of small values as expressions over symbols. This one evaluation serves
/// constant folding and the shape arithmetic that exporters spell out with ordinary operators.
class KnownValues {
 public:
  /// Learns from the next binding of a function.
  void add(const Binding& binding);

  /// The elements in row-major order, or null if they are not known.
  const std::vector<Expr>* elements(const Buffer& tensor) const;

  /// Replaces the loads whose result is known.
  Expr fold_loads(const Expr& expr) const;

 private:
  Expr known_element(const Expr& load) const;
  Expr evaluate(const Expr& expr, const std::unordered_map<Expr, Expr>& position) const;

  std::unordered_map<Buffer, std::vector<Expr>> elements_;
  std::unordered_map<Buffer, Bytes> constants_;
};

}  // namespace weft::graph
