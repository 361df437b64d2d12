#include "base/gpu_capabilities.h"

namespace weft {

int64_t GpuCapabilities::operator[](std::string_view name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? 0 : found->second;
}

Dim3 GpuCapabilities::along_axes(std::string_view name) const {
  const auto along = [&](char axis) { return (*this)[fmt::format("{}.{}", name, axis)]; };
  return {along('x'), along('y'), along('z')};
}

void GpuCapabilities::raise(std::string_view name, int64_t amount) {
  values_[std::string(name)] = std::max((*this)[name], amount);
}

void GpuCapabilities::check_meets(const GpuCapabilities& needs) const {
  std::vector<std::string> lacks;
  for (const auto& [name, amount] : needs.values_) {
    const int64_t offered = (*this)[name];
    if (offered >= amount) continue;
    lacks.push_back(amount == 1 ? name
                                : fmt::format("{} of {} (it has {})", name, amount, offered));
  }
  if (!lacks.empty()) fail("the device lacks {}", fmt::join(lacks, ", "));
}

std::string matrix_capability(DType type, int64_t side, int64_t subgroup_size) {
  return fmt::format("cooperativeMatrix.{0}.{1}x{1}x{1}.subgroup{2}", type, side, subgroup_size);
}

}  // namespace weft
