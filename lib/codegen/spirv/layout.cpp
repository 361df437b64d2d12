#include "arith/visit.h"
#include "codegen/spirv/codegen.h"

namespace weft::spirv {

using artifact::Argument;
using artifact::Passing;
using artifact::ScalarStorage;

Layout::Layout(const loop::Kernel& kernel, const GpuCapabilities& gpu) {
  // Kernels read scalars word by word, so they need no other alignment.
  const auto among_scalars = [&](Passing passing, int64_t size, bool written) {
    return Argument(std::exchange(scalar_bytes, scalar_bytes + round_up(size, 4)), passing, size,
                    written);
  };
  const auto in_memory = [&](bool written) {
    return gpu.has("bufferDeviceAddress") ? among_scalars(Passing::DeviceAddress, 8, written)
                                          : Argument(bindings++, Passing::Binding, 0, written);
  };
  for (const Buffer& input : kernel.inputs) {
    buffers.push_back(input.rank() == 0
                          ? among_scalars(Passing::Value, size_of(input.type()), false)
                          : in_memory(false));
  }
  while (buffers.size() < kernel.inputs.size() + kernel.outputs.size())
    buffers.push_back(in_memory(true));
  scalars = mapped(loop::symbols_of(kernel),
                   [&](const Expr&) { return among_scalars(Passing::Value, 4, false); });
  loop::walk(kernel.body, [&](const loop::Stmt& stmt) {
    for (const Expr& expr : loop::exprs_of(stmt)) {
      if (!status && !collect(expr, Op::CheckIndex).empty()) status = in_memory(true);
    }
  });

  scalar_bytes = round_up(scalar_bytes, 16);
  if (scalar_bytes > gpu["maxPushConstantsSize"]) scalar_storage = ScalarStorage::UniformBuffer;
  if (scalar_bytes > gpu["maxUniformBufferRange"]) scalar_storage = ScalarStorage::StorageBuffer;
}

}  // namespace weft::spirv
