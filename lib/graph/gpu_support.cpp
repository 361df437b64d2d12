#include "graph/gpu_support.h"

#include "arith/visit.h"

namespace weft::graph {

std::optional<std::string> gpu_obstacle(const Binding& binding, const GpuCapabilities& gpu) {
  std::optional<std::string> obstacle;
  visit(binding.formula()->value, [&](const Expr& node) {
    const bool is_library_function =
        node.is(Op::Pow) || (node.op() >= Op::Exp && node.op() <= Op::Cos);
    // In pairs of words, one division of data is a thousand operations.
    const bool is_long = node.is(Op::Shl) || node.is(Op::Shr) ||
                         ((node.is(Op::Div) || node.is(Op::Mod)) && node.reads_memory());
    if (node.type() == DType::F64 && !gpu.has("shaderFloat64")) {
      obstacle = "the device lacks shaderFloat64";
    } else if ((node.is(Op::Mod) && is_float(node.type())) ||
               (is_library_function && node.type() == DType::F64)) {
      obstacle = fmt::format("Vulkan has no accurate {} on {}", name_of(node.op()), node.type());
    } else if (is_long && size_of(node.type()) == 8 && !gpu.has("shaderInt64")) {
      obstacle = "the device lacks shaderInt64";
    }
  });
  for (const Buffer& tensor : concatenated(binding.operands(), {binding.tensor()})) {
    const int64_t count = product(tensor.shape()).as_integer().value_or(0);
    if (count > INT32_MAX) obstacle = "a tensor is too large for 32-bit indices";
    if (!gpu.has("bufferDeviceAddress") &&
        count * size_of(tensor.type()) > gpu["maxStorageBufferRange"]) {
      obstacle = "a tensor is larger than the device's maxStorageBufferRange";
    }
  }
  return obstacle;
}

}  // namespace weft::graph
