#pragma once

#include <string>
#include <vector>

namespace weft {

/// The instruction set extensions that Weft can use and this process may run, by LLVM's names.
/// The first call asks the kernel for leave to use AMX.
const std::vector<std::string>& host_cpu_features();

}  // namespace weft
