#pragma once

#include "base/artifact.h"

namespace weft::cpu {

/// An artifact's CPU kernels, loaded into the process.
class Library {
 public:
  /// Refuses code that needs instructions which this CPU lacks.
  explicit Library(const artifact::Reader& reader);

  artifact::CpuKernel kernel(size_t index) const { return kernels_[index]; }

 private:
  // Stays open as long as the code: the loader knows a library by its path, and would mistake the
  // next file with the same descriptor for this one.
  MemoryFile file_;
  std::shared_ptr<void> handle_;
  std::vector<artifact::CpuKernel> kernels_;
};

}  // namespace weft::cpu
