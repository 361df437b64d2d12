#pragma once

#include "graph/ir.h"

namespace weft::graph {

/// Large constants are written as `constant stored(offset)`, and their bytes go to `weights`, which
/// is meant for a file beside the text. Without that stream the text is for reading only.
std::string print(const Module& module, std::ostream* weights = nullptr);

/// Reads and verifies a module. `weights` is opened only if the text refers to it.
Module parse(std::string_view text, const std::filesystem::path& weights = {});

VirtualDevice parse_device(std::string_view text);

}  // namespace weft::graph
