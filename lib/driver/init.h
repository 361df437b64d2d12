#pragma once

#include "driver/pipeline.h"

namespace weft::driver {

/// Compiles @init for this machine and runs it. Its results become constants of the main function.
void run_init(graph::Module& module, const Options& options);

}  // namespace weft::driver
