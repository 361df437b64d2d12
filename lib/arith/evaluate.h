#pragma once

#include "arith/expr.h"

namespace weft {

/// What each operation means: the one definition behind constant folding and the interpreter.
/// `type` is the result's. Gives nothing for an index that fails its check.
std::optional<Scalar> evaluate(Op op, DType type, std::span<const Scalar> args);

}  // namespace weft
