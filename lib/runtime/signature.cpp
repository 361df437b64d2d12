#include "runtime/signature.h"

#include "base/support.h"

namespace weft {

std::vector<TensorInfo> read_signature(
    const artifact::Header& header, const artifact::Function& function,
    const flatbuffers::Vector<flatbuffers::Offset<artifact::Tensor>>& tensors) {
  const auto read_extent = [&](const artifact::Extent* extent) {
    const artifact::Instruction& source = *function.shape_program()->Get(extent->value());
    return Extent{source.opcode() == artifact::Opcode::Constant ? source.a() : -1,
                  extent->text()->str()};
  };
  return mapped(tensors, [&](const artifact::Tensor* tensor) {
    return TensorInfo{tensor->name()->str(), static_cast<DType>(tensor->type()),
                      mapped(*tensor->shape(), read_extent),
                      header.devices()->Get(tensor->address()->device())->name()->str(),
                      tensor->host_visible() ? MemoryScope::HostVisible : MemoryScope::DeviceLocal};
  });
}

std::vector<TensorInfo> read_replaceable_weights(const artifact::Header& header) {
  std::vector<TensorInfo> weights;
  for (const artifact::Slot* slot : *header.slots()) {
    if (slot->name() == nullptr) continue;
    weights.push_back(
        {slot->name()->str(), static_cast<DType>(slot->type()),
         mapped(*slot->shape(), [](int64_t size) { return Extent{size, fmt::to_string(size)}; })});
  }
  return weights;
}

std::string describe(const TensorInfo& tensor) {
  return fmt::format("{}[{}]", tensor.type, fmt::join(mapped(tensor.shape, &Extent::text), ", "));
}

std::string describe(const TensorView& tensor) {
  return fmt::format("{}{}", tensor.type, tensor.shape);
}

}  // namespace weft
