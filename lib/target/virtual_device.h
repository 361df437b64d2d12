#pragma once

#include <optional>

#include "base/support.h"

namespace weft {

enum class DeviceKind : uint8_t { Cpu, Vulkan };

/// Where a value lives and is computed, as far as that has been decided. The runtime maps virtual
/// devices to physical ones. In text: "cpu", "vulkan:1".
struct VirtualDevice {
  std::optional<DeviceKind> kind{};
  std::optional<int64_t> id{};

  static VirtualDevice host() { return {DeviceKind::Cpu, 0}; }
  bool is_gpu() const { return kind == DeviceKind::Vulkan; }

  bool operator==(const VirtualDevice&) const = default;
};

constexpr std::array<std::string_view, 2> kDeviceKindNames = {"cpu", "vulkan"};

std::string format_as(const VirtualDevice& device);

}  // namespace weft
