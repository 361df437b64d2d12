#pragma once

#include "runtime/vulkan/pipeline.h"

namespace weft::vulkan {

/// What every run of one launch reuses, whatever operator it computes. A model makes these when it
/// is loaded, and its sessions share them.
struct OpContext {
  const Pipeline* pipeline = nullptr;
  const artifact::Layout* layout = nullptr;
  /// One for each buffer: where its packed weights lie on the device, or nothing if it is no
  /// weight.
  std::vector<Place> weights;
};

}  // namespace weft::vulkan
