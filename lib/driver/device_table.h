#pragma once

#include <map>

#include "base/gpu_capabilities.h"
#include "driver/pieces.h"
#include "graph/ir.h"

namespace weft::driver {

/// The devices of an artifact, and which weights go to each.
class DeviceTable {
 public:
  struct Device {
    VirtualDevice name;
    Pieces weights{};
    GpuCapabilities needs{};
  };
  struct Slot {
    Buffer tensor;
    std::string name;
    int64_t initial = 0;
    std::vector<uint8_t> devices{};
  };

  /// Learns a function's constants, and the results of its repackings.
  void add_weights(const graph::Function& function);

  uint8_t number_of(const VirtualDevice& device);
  bool is_weight(const Buffer& tensor) const {
    return constants_.contains(tensor) || slot_numbers_.contains(tensor);
  }
  uint32_t slot_of(const Buffer& tensor) const { return slot_numbers_.at(tensor); }
  /// Has a weight put on a device. They go in the order of first use, which they are then read in.
  std::pair<artifact::Space, int64_t> place(const Buffer& weight, uint8_t device);

  std::vector<Device> devices = {{VirtualDevice::host()}};
  std::vector<Slot> slots;

 private:
  std::unordered_map<Buffer, Bytes> constants_;
  std::unordered_map<Buffer, uint32_t> slot_numbers_;
  std::map<std::pair<uint64_t, uint8_t>, int64_t> offsets_;
};

}  // namespace weft::driver
