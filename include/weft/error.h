#pragma once

#include <stdexcept>

namespace weft {

/// Thrown for anything a caller can get wrong. The message names the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace weft
