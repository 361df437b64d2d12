#pragma once

#include <unordered_map>

#include "runtime/program.h"

namespace weft {

/// The value of an artifact::Slot, wherever it is needed.
struct Slot {
  Bytes host;
  std::map<uint8_t, vulkan::Buffer> devices;
};

struct Model::State {
  std::shared_ptr<const Program> program;
  std::vector<Slot> slots;
  std::unordered_map<const artifact::Launch*, vulkan::OpContext> contexts{};

  /// For an address in the weights or a slot.
  const char* weight_on_host(const artifact::Address& address) const {
    return address.space() == artifact::Space::Slot ? slots[address.index()].host.data()
                                                    : program->weights.data() + address.index();
  }
};

}  // namespace weft
