#pragma once

#include "driver/kernels.h"

namespace weft::driver {

/// Writes the artifact for a module whose main function launches the given kernels.
void write_artifact(const graph::Module& module, const CompiledKernels& kernels,
                    const Target& target, std::ostream& stream);

}  // namespace weft::driver
