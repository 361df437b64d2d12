#pragma once

#include "runtime/cache_memory.h"
#include "runtime/model.h"

namespace weft {

/// A tensor's elements, on the host or else on a device.
struct Operand {
  const char* host = nullptr;
  vulkan::Place device{};
};

/// One call of a function, as its steps see it.
struct Frame {
  const Model::State& model;
  const artifact::Function& function;
  std::vector<int64_t> registers{};
  std::vector<Operand> inputs{};
  std::vector<Operand> outputs{};
  char* arena = nullptr;  // The host's.
  std::vector<CacheMemory> caches{};
  /// For each output, the caller's memory on the host, if that is to take the arena's place.
  std::vector<char*> destinations{};

  /// Each is null for a step of the other kind.
  const artifact::Launch* launch_at(uint32_t step) const {
    return artifact::step_as<artifact::Launch>(function, step);
  }
  const artifact::Copy* copy_at(uint32_t step) const {
    return artifact::step_as<artifact::Copy>(function, step);
  }

  /// The device memory that stands in for the host's side of a copy, if any does.
  const vulkan::Place& callers_memory(const artifact::Copy& copy) const {
    static const vulkan::Place none;
    if (copy.from()->space() == artifact::Space::Input) return inputs[copy.from()->index()].device;
    return copy.output() >= 0 ? outputs[copy.output()].device : none;
  }

  int64_t bytes(const artifact::Address& address) const { return registers[address.bytes()]; }
  /// For an address in an arena or a cache: of the host, and of the device with the given arena.
  char* writable(const artifact::Address& address) const {
    const bool in_cache = address.space() == artifact::Space::Cache;
    const size_t output = address.number() - 1 - inputs.size();
    if (!in_cache && output < destinations.size() && destinations[output] != nullptr)
      return destinations[output];
    return (in_cache ? caches[address.number()].host() : arena) + registers[address.index()];
  }
  vulkan::Place on_device(const artifact::Address& address, const vulkan::Buffer& its_arena) const {
    const bool in_cache = address.space() == artifact::Space::Cache;
    if (!in_cache && address.number() > 0 && callers_memory(address.number() - 1))
      return callers_memory(address.number() - 1);
    return {in_cache ? caches[address.number()].buffer() : its_arena, registers[address.index()]};
  }
  /// By the number of an input, or of an output after them.
  const vulkan::Place& callers_memory(size_t number) const {
    return (number < inputs.size() ? inputs[number] : outputs[number - inputs.size()]).device;
  }
  const char* on_host(const artifact::Address& address) const {
    if (address.space() == artifact::Space::Input) return inputs[address.index()].host;
    return address.space() >= artifact::Space::Arena ? writable(address)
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
