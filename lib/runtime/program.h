#pragma once

#include "runtime/cpu/library.h"
#include "runtime/signature.h"
#include "runtime/vulkan/op_context.h"

namespace weft {

/// What a loaded artifact keeps on one Vulkan device.
struct GpuProgram {
  std::shared_ptr<vulkan::Device> device;
  vulkan::Pipelines pipelines;
  vulkan::Buffer weights;
};

/// All of a loaded artifact that replacing a weight leaves as it is.
struct Program {
  Program(Bytes file, const LoadOptions& options);

  /// Null for the host, or an unknown name.
  vulkan::Device* device_named(std::string_view name) const;

  artifact::Reader reader;
  const artifact::Header& header;
  cpu::Library library;
  Bytes weights;  // The host's.
  std::map<uint8_t, GpuProgram> gpus;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::vector<TensorInfo> replaceable_weights;

  mutable std::atomic<int64_t> repackings = 0;
  mutable std::atomic<int64_t> uploads = 0;
  mutable std::atomic<int64_t> recordings = 0;

 private:
  GpuProgram load_gpu(uint8_t number, std::string_view physical);
};

}  // namespace weft
