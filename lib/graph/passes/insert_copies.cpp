#include <map>

#include "graph/passes/passes.h"

namespace weft::graph {
namespace {

class CopyInserter {
 public:
  CopyInserter(const Module& module, Function& function) : module_(module), function_(function) {}

  void run() {
    std::unordered_set<Buffer> weights = find_weights(function_);
    for (const Value& param : function_.params) values_[param.tensor] = param;
    for (Binding& binding : function_.body) {
      // Every copy is made anew where it is needed, so those that are not needed vanish.
      if (std::holds_alternative<DeviceCopy>(binding.op) ||
          std::holds_alternative<OnDevice>(binding.op)) {
        const Buffer source = original(binding.operands().front());
        originals_[binding.tensor()] = source;
        declared_.try_emplace({source.serial(), format_as(binding.device().place())},
                              binding.results.front());
        continue;
      }
      binding.replace_operands([&](const Buffer& operand) { return original(operand); });
      const bool is_static = std::ranges::all_of(
          binding.results, [&](const Value& result) { return weights.contains(result.tensor); });
      if (is_static) {
        for (Value& result : binding.results) result.virtual_device = VirtualDevice::host();
      } else {
        place_operands(binding, weights);
      }
      for (const Value& result : binding.results) values_[result.tensor] = result;
      body_.push_back(std::move(binding));
    }
    for (Result& result : function_.results) {
      const Buffer named =
          std::exchange(result.tensor, on(original(result.tensor), result.virtual_device));
      if (result.name.empty() && result.tensor.name() != named.name() &&
          &function_ == &module_.main())
        result.name = named.name();
    }
    function_.body = std::move(body_);
  }

 private:
  Buffer original(const Buffer& tensor) const {
    const auto found = originals_.find(tensor);
    return found != originals_.end() ? found->second : tensor;
  }

  void place_operands(Binding& binding, const std::unordered_set<Buffer>& weights) {
    auto* call = std::get_if<Call>(&binding.op);
    if (call == nullptr || !call->enters_graph()) {
      return binding.replace_operands([&](const Buffer& operand) {
        const bool is_at_hand = weights.contains(operand) || is_host_scalar(values_.at(operand));
        return is_at_hand && !std::holds_alternative<View>(binding.op)
                   ? operand
                   : on(operand, binding.device());
      });
    }
    const std::vector<Value>& params = module_.function(call->callee).params;
    const size_t conditions = call->args.size() - params.size();
    for (size_t index = 0; index < call->args.size(); ++index) {
      call->args[index] =
          on(call->args[index], index < conditions ? VirtualDevice::host()
                                                   : params[index - conditions].virtual_device);
    }
  }

  Buffer on(const Buffer& tensor, const VirtualDevice& device) {
    const Value source = values_.at(tensor);
    if (source.virtual_device.place() == device.place()) return tensor;
    const Key key{tensor.serial(), format_as(device.place())};
    if (const auto found = copies_.find(key); found != copies_.end()) return found->second;
    const Value copy = declared_.contains(key)
                           ? declared_.at(key)
                           : Value{Buffer(tensor.name() + ".copy", tensor.type(), tensor.shape()),
                                   device.without_scope(), source.location};
    body_.push_back({{copy}, DeviceCopy{tensor, source.virtual_device.place()}});
    return copies_[key] = copy.tensor;
  }

  using Key = std::pair<uint64_t, std::string>;  // A tensor and a place.

  const Module& module_;
  Function& function_;
  std::unordered_map<Buffer, Value> values_;
  std::unordered_map<Buffer, Buffer> originals_;
  std::map<Key, Value> declared_;
  std::map<Key, Buffer> copies_;
  std::vector<Binding> body_;
};

}  // namespace

void insert_copies(Module& module) {
  for (Function* function : module.graph_functions()) CopyInserter(module, *function).run();
}

}  // namespace weft::graph
