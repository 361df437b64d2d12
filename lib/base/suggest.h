#pragma once

#include <string>
#include <vector>

namespace weft {

/// " (did you mean 'image'?)" if one of `known` is a slip or two away from `given`, or else
/// nothing.
std::string did_you_mean(std::string_view given, const std::vector<std::string>& known);

}  // namespace weft
