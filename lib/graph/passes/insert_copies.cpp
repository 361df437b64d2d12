#include <map>

#include "graph/passes/passes.h"

namespace weft::graph {

void insert_copies(Function& function) {
  std::unordered_set<Buffer> weights = find_weights(function);
  std::unordered_map<Buffer, Value> values = values_of(function);
  std::erase_if(weights,
                [&](const Buffer& tensor) { return values.at(tensor).virtual_device.is_gpu(); });
  std::map<std::pair<uint64_t, std::string>, Buffer> copies;
  std::vector<Binding> body;
  const std::function<Buffer(const Buffer&, const VirtualDevice&)> on =
      [&](const Buffer& tensor, const VirtualDevice& device) {
        const Value source = values.at(tensor);
        if (source.virtual_device == device || weights.contains(tensor)) return tensor;
        Buffer& copy = copies[{tensor.serial(), format_as(device)}];
        if (copy) return copy;
        const Buffer from = source.virtual_device.is_gpu() && device.is_gpu()
                                ? on(tensor, VirtualDevice::host())
                                : tensor;
        copy = Buffer(tensor.name() + ".copy", tensor.type(), tensor.shape());
        values[copy] = {copy, device, source.location};
        body.push_back({{values[copy]}, DeviceCopy{from}});
        return copy;
      };
  for (Binding& binding : function.body) {
    if (!std::holds_alternative<DeviceCopy>(binding.op)) {
      binding.replace_operands([&](const Buffer& operand) {
        const bool by_value =
            is_host_scalar(values.at(operand)) && !std::holds_alternative<View>(binding.op);
        return by_value ? operand : on(operand, binding.device());
      });
    }
    body.push_back(std::move(binding));
  }
  for (Result& result : function.results) {
    if (result.name.empty() && values.at(result.tensor).virtual_device.is_gpu())
      result.name = result.tensor.name();
    result.tensor = on(result.tensor, VirtualDevice::host());
  }
  function.body = std::move(body);
}

}  // namespace weft::graph
