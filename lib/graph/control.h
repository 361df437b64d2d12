/// Builds branches and loops from code that adds their bodies' values.
#pragma once

#include "graph/builder.h"

namespace weft::graph {

using Branch = std::function<std::vector<Buffer>()>;

/// Thrown when values that must be alike differ in type or rank.
struct Mismatch : Error {
  using Error::Error;
};

/// Both branches must give the same types and ranks. One that measures its own results runs twice.
std::vector<Buffer> branch(Builder& builder, const Expr& condition, const Branch& then,
                           const Branch& otherwise);

struct Iteration {
  std::vector<Buffer> carried;
  /// Stacked along a new first axis.
  std::vector<Buffer> scanned{};
  Expr goes_on = boolean(true);
};
using LoopBody = std::function<Iteration(const Expr& step, const std::vector<Buffer>& carried)>;

/// Runs `body` up to `count` times, while the condition holds. Returns the last carried values, and
/// then the scanned ones. A loop whose course is known is unrolled, if it has at most
/// `most_unrolled` steps. In any other, the carried values must keep their shapes.
std::vector<Buffer> repeat(Builder& builder, const Expr& count, const Expr& starts,
                           const std::vector<Buffer>& carried, const LoopBody& body,
                           int64_t most_unrolled = 8);

}  // namespace weft::graph
