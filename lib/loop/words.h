/// Two 16-bit floats in one u32, the first in the low bits.
#pragma once

#include <array>

#include "arith/expr.h"

namespace weft::loop {

/// `which` is 0 or 1.
Expr half_of(DType type, const Expr& word, const Expr& which);
Expr word_of(const Expr& first, const Expr& second);
/// The two that word_of joined, if it made `word` of them.
std::optional<std::array<Expr, 2>> halves_of(const Expr& word);

/// The word and the choice that half_of was given, if `half` is one of its results.
std::optional<std::pair<Expr, Expr>> source_of(const Expr& half);

}  // namespace weft::loop
