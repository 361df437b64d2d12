#include "graph/passes/passes.h"

namespace weft::graph {

void plan_devices(Module& module, const VirtualDevice& default_device) {
  const auto fill = [](Value& value, const VirtualDevice& device) {
    value.virtual_device = {value.virtual_device.kind.value_or(*device.kind),
                            value.virtual_device.id.value_or(0)};
  };
  for (Function& function : module.functions) {
    const bool is_main = &function == &module.main();
    const auto weights = is_main ? find_weights(function) : std::unordered_set<Buffer>();
    for (Value& param : function.params)
      fill(param, is_main || param.tensor.rank() == 0 ? VirtualDevice::host() : default_device);
    for (Binding& binding : function.body) {
      for (Value& result : binding.results)
        fill(result, weights.contains(result.tensor) ? VirtualDevice::host() : default_device);
    }
  }
  insert_copies(module.main());
}

}  // namespace weft::graph
