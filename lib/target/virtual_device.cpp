#include "target/virtual_device.h"

namespace weft {
namespace {

template <class Field>
std::optional<Field> either(const std::optional<Field>& first, const std::optional<Field>& second) {
  return first ? first : second;
}

VirtualDevice filled(const VirtualDevice& a, const VirtualDevice& b) {
  return {either(a.kind, b.kind), either(a.id, b.id), either(a.target, b.target),
          either(a.scope, b.scope)};
}

}  // namespace

std::optional<VirtualDevice> VirtualDevice::joined(const VirtualDevice& other) const {
  const VirtualDevice both = filled(*this, other);
  return both == filled(other, *this) ? std::optional(both) : std::nullopt;
}

VirtualDevice VirtualDevice::with_defaults(const VirtualDevice& defaults) const {
  const bool applies = !kind || !defaults.kind || kind == defaults.kind;
  return filled(filled(*this, applies ? defaults : VirtualDevice{}), host());
}

std::string format_as(const VirtualDevice& device) {
  std::string text(device.kind ? kDeviceKindNames[static_cast<size_t>(*device.kind)] : "any");
  if (device.id && device.place() != VirtualDevice::host()) text += fmt::format(":{}", *device.id);
  std::vector<std::string> details;
  if (device.target) details.push_back(fmt::format("{:?}", *device.target));
  if (device.scope) details.emplace_back(kMemoryScopeNames[static_cast<size_t>(*device.scope)]);
  return details.empty() ? text : fmt::format("{}<{}>", text, fmt::join(details, ", "));
}

}  // namespace weft
