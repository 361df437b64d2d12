#pragma once

#include "base/bytes.h"

namespace weft {

/// One entry of a cache in $XDG_CACHE_HOME/weft, which keeps the entries written most recently.
/// A cache only saves time, so nothing here fails: a missing or damaged entry reads as empty.
class DiskCache {
 public:
  DiskCache(std::string_view folder, std::string_view key);

  Bytes read() const;
  void write(std::string_view content) const;

 private:
  std::filesystem::path path_;
};

}  // namespace weft
