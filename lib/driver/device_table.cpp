#include "driver/device_table.h"

#include "driver/memory_plan.h"

namespace weft::driver {

void DeviceTable::add_weights(const graph::Function& function) {
  const auto add_slot = [&](Slot slot) {
    slot_numbers_[slot.tensor] = slots.size();
    slots.push_back(std::move(slot));
  };
  for (const graph::Binding& binding : function.body) {
    const auto* constant = std::get_if<graph::Constant>(&binding.op);

    if (constant != nullptr && constant->replaceable_as.empty()) {
      constants_[binding.tensor()] = constant->bytes;
    } else if (constant != nullptr) {
      add_slot({binding.tensor(), constant->replaceable_as,
                devices[0].weights.add(constant->bytes.view(), artifact::kTensorAlignment)});
    } else if (binding.call(graph::Call::Kind::Repack)) {
      for (const graph::Value& result : binding.results) add_slot({result.tensor, ""});
    }
  }
}

uint8_t DeviceTable::number_of(const VirtualDevice& device) {
  if (!device.is_gpu()) return 0;
  const size_t number = std::ranges::find(devices, device.place(), &Device::name) - devices.begin();
  if (number > UINT8_MAX) fail("a model may use at most {} devices", UINT8_MAX);
  if (number == devices.size()) devices.push_back({device.place()});
  return number;
}

std::pair<artifact::Space, int64_t> DeviceTable::place(const Buffer& weight, uint8_t device) {
  if (slot_numbers_.contains(weight)) {
    append_unique(slots[slot_of(weight)].devices, device);
    return {artifact::Space::Slot, slot_of(weight)};
  }
  const auto [offset, is_new] = offsets_.try_emplace({weight.serial(), device});
  if (is_new)
    offset->second = devices[device].weights.add(constants_.at(weight).view(),
                                                 alignment_on(devices[device].name));
  return {artifact::Space::Weights, offset->second};
}

}  // namespace weft::driver
