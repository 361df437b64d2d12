#include "target/virtual_device.h"

namespace weft {

std::string format_as(const VirtualDevice& device) {
  const std::string_view kind =
      device.kind ? kDeviceKindNames[static_cast<size_t>(*device.kind)] : "any";
  return device.id && device != VirtualDevice::host() ? fmt::format("{}:{}", kind, *device.id)
                                                      : std::string(kind);
}

}  // namespace weft
