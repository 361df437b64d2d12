#pragma once

#include "driver/kernels.h"

namespace weft::driver {

/// Writes the artifact for a function of constants, views and calls of the given kernels.
void write_artifact(const graph::Function& function, const CompiledKernels& kernels,
                    const Target& target, std::ostream& stream);

}  // namespace weft::driver
