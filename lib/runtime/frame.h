#pragma once

#include "runtime/model.h"

namespace weft {

/// One call of a function, as its steps see it.
struct Frame {
  const Model::State& model;
  const artifact::Function& function;
  std::vector<int64_t> registers{};
  std::vector<const char*> inputs{};
  char* arena = nullptr;  // The host's.

  /// Each is null for a step of the other kind.
  const artifact::Launch* launch_at(uint32_t step) const {
    return artifact::step_as<artifact::Launch>(function, step);
  }
  const artifact::Copy* copy_at(uint32_t step) const {
    return artifact::step_as<artifact::Copy>(function, step);
  }

  int64_t bytes(const artifact::Address& address) const { return registers[address.bytes()]; }
  char* in_arena(const artifact::Address& address) const {
    return arena + registers[address.index()];
  }
  const char* on_host(const artifact::Address& address) const {
    if (address.space() == artifact::Space::Input) return inputs[address.index()];
    return address.space() == artifact::Space::Arena ? in_arena(address)
                                                     : model.weight_on_host(address);
  }
  Dim3 grid(const artifact::Launch& launch) const {
    return {registers[launch.grid()->Get(0)], registers[launch.grid()->Get(1)],
            registers[launch.grid()->Get(2)]};
  }

  LaunchProfile describe(const artifact::Launch& launch, double start_seconds,
                         double seconds) const {
    int64_t touched = 0;
    for (const artifact::Address* buffer : *launch.buffers()) touched += bytes(*buffer);
    return {model.program->header.kernels()->Get(launch.kernel())->name()->string_view(),
            launch.source()->string_view(),
            start_seconds,
            seconds,
            registers[launch.operations()],
            touched};
  }
};

[[noreturn]] inline void report_bad_index(const artifact::Launch& launch) {
  fail("an index is out of range in {}", launch.source()->string_view());
}

}  // namespace weft
