#pragma once

#include <optional>

#include "base/support.h"
#include "weft/device_memory.h"

namespace weft {

enum class DeviceKind : uint8_t { Cpu, Vulkan };

constexpr std::array<std::string_view, 2> kDeviceKindNames = {"cpu", "vulkan"};
constexpr std::array<std::string_view, 2> kMemoryScopeNames = {"device_local", "host_visible"};

/// Where a value lives and is computed, as far as that has been decided. The runtime maps virtual
/// devices to physical ones. In text: `cpu`, `vulkan:1`, `any<"vulkan-baseline", host_visible>`.
struct VirtualDevice {
  std::optional<DeviceKind> kind{};
  std::optional<int64_t> id{};
  /// The profile that its code is compiled for, if not the one that the options name.
  std::optional<std::string> target{};
  std::optional<MemoryScope> scope{};

  static VirtualDevice host() { return {DeviceKind::Cpu, 0}; }
  static VirtualDevice vulkan(int64_t id = 0) { return {DeviceKind::Vulkan, id}; }

  bool is_gpu() const { return kind == DeviceKind::Vulkan; }
  /// The device itself. Values with the same place need no copy between them.
  VirtualDevice place() const { return {kind, id}; }
  /// What decides a kernel's code. Only values that agree on it may share a kernel.
  VirtualDevice without_scope() const { return {kind, id, target}; }

  /// Each field from whichever has it, or nothing if they disagree on one.
  std::optional<VirtualDevice> joined(const VirtualDevice& other) const;
  /// Fills the blanks. Defaults for another kind of device say nothing about this one.
  VirtualDevice with_defaults(const VirtualDevice& defaults) const;

  bool operator==(const VirtualDevice&) const = default;
};

std::string format_as(const VirtualDevice& device);

}  // namespace weft
