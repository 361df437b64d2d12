#include "graph/binding_limit.h"

#include "arith/visit.h"
#include "graph/gpu_support.h"

namespace weft::graph {

BindingLimit::BindingLimit(const Function& function, const Target& target) : target_(target) {
  for (const auto& [tensor, value] : values_of(function)) {
    if (is_host_scalar(value)) by_value_.insert(tensor);
  }
}

bool BindingLimit::can_compute(const VirtualDevice& device, const Binding& binding) const {
  return !device.is_gpu() || binding.device().is_gpu() ||
         !gpu_obstacle(binding, target_.on(device).gpu());
}

bool BindingLimit::allows(const VirtualDevice& device, const std::vector<Expr>& values,
                          int64_t outputs, const std::vector<Buffer>& inner) const {
  if (!device.is_gpu()) return true;
  const Target target = target_.on(device);
  return target.gpu().has("bufferDeviceAddress") ||
         buffers_needed(values, inner) + outputs <=
             target.gpu()["maxPerStageDescriptorStorageBuffers"];
}

int64_t BindingLimit::buffers_needed(const std::vector<Expr>& values,
                                     const std::vector<Buffer>& inner) const {
  std::unordered_set<Buffer> bound;
  bool needs_status = false;
  for (const Expr& value : values) {
    needs_status = needs_status || !collect(value, Op::CheckIndex).empty();
    for (const Expr& load : collect(value, Op::Load)) {
      if (!by_value_.contains(load.buffer()) && !contains(inner, load.buffer()))
        bound.insert(load.buffer());
    }
  }
  return std::ssize(bound) + (needs_status ? 1 : 0);
}

}  // namespace weft::graph
