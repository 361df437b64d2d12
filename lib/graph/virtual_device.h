#pragma once

#include <optional>

#include "base/support.h"

namespace weft::graph {

enum class DeviceKind : uint8_t { Cpu, Vulkan };

/// Where a value lives and is computed, as far as that has been decided. The runtime maps virtual
/// devices to physical ones. In text: "cpu", "vulkan:1".
struct VirtualDevice {
  std::optional<DeviceKind> kind;
  std::optional<int64_t> id;

  bool operator==(const VirtualDevice&) const = default;
};

}  // namespace weft::graph
