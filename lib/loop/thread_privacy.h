#pragma once

#include "loop/ir.h"

namespace weft::loop {

/// A schedule may leave a block's result in a local buffer and then give its readers to other
/// threads. This makes such a buffer shared, unless each thread is shown to read only what it
/// wrote.
void share_between_threads(Kernel& kernel);

}  // namespace weft::loop
