#pragma once

#include "driver/pipeline.h"

namespace weft::driver {

/// Compiles each init function for this machine and runs it. Its results become constants.
void run_init(graph::Module& module, const Options& options);

}  // namespace weft::driver
