/// Lowered loop IR to SPIR-V for Vulkan 1.2.
#pragma once

#include "base/artifact.h"
#include "loop/launch.h"

namespace weft::spirv {

/// How a kernel takes its arguments: the compiler's side of artifact::Layout.
struct Layout {
  /// A rank-0 input goes by value. Other buffers go by address where the device has addresses.
  /// Scalars go in push constants while they fit, then in a uniform buffer, then a storage buffer.
  Layout(const loop::Kernel& kernel, const GpuCapabilities& gpu);

  std::vector<artifact::Argument> buffers;
  std::vector<artifact::Argument> scalars;
  std::optional<artifact::Argument> status;
  artifact::ScalarStorage scalar_storage = artifact::ScalarStorage::PushConstants;
  uint32_t scalar_bytes = 0;
  uint32_t bindings = 0;  // Of buffers and the status. That of the scalars follows.
};

struct Shader {
  std::vector<uint32_t> words;
  Layout layout;
  GpuCapabilities needs;
  loop::Launch launch;
};

/// Compiles and validates a kernel that has been through every loop pass. Refuses, by name, what
/// the device cannot do.
Shader compile(const loop::Kernel& kernel, const GpuCapabilities& gpu);

void validate(const std::vector<uint32_t>& words);
std::string disassemble(const std::vector<uint32_t>& words);

}  // namespace weft::spirv
