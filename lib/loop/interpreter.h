#pragma once

#include "arith/visit.h"
#include "loop/ir.h"

namespace weft::loop {

/// A buffer's elements in row-major order.
using Elements = std::vector<Scalar>;

/// Runs a kernel at any stage of lowering, one element at a time: the reference that schedules,
/// passes and back ends are tested against. Returns the outputs.
///
/// Throws on an access out of bounds, a read of an undefined element, or an output left undefined.
std::vector<Elements> interpret(Kernel kernel, const std::vector<Elements>& inputs,
                                const ExprMap& symbols = {});

}  // namespace weft::loop
