#pragma once

#include "graph/ir.h"
#include "target/target.h"

namespace weft::graph {

/// A kernel's function, for some values of its symbols.
struct Variant {
  Function function;
  Expr condition;
};

/// 1 for each symbol of `extent` that is typically small, as a batch is.
ExprMap one_sample(const Expr& extent);

/// If a contraction's rows are symbolic and may be fewer than its tile, as when a decoder takes one
/// token: the kernel with those symbols at 1, and a tile to suit. A CPU's matrix unit has only one
/// tile, and gets the kernel for one sample, whose operands fit other caches. A variant takes the
/// same arguments.
std::optional<Variant> few_rows_variant(const Function& kernel, const Target& target);

/// What the name of a variant ends in.
constexpr std::string_view kFewRows = "_few_rows";

}  // namespace weft::graph
