#pragma once

#include <iosfwd>

#include "base/artifact.h"

namespace weft::driver {

/// A stretch of a file, as pieces that stay where they are until they are written.
class Pieces {
 public:
  /// Returns the piece's offset.
  int64_t add(std::string_view piece, int64_t alignment = 1);
  /// Adds all of `content` on a page boundary.
  artifact::Section add_section(const Pieces& content);
  void write(std::ostream& stream) const;

 private:
  std::vector<std::string_view> pieces_;
  int64_t size_ = 0;
};

}  // namespace weft::driver
