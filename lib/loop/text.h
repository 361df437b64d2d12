#pragma once

#include "loop/ir.h"

namespace weft::loop {

std::string print(const Kernel& kernel);

/// Reads and verifies the kernel that comes next in other text.
Kernel parse_kernel(Lexer& lexer);

/// Reads and verifies a file of kernels.
std::vector<Kernel> parse(std::string_view text);

}  // namespace weft::loop
