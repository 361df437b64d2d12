#include "graph/outline.h"
#include "graph/passes/passes.h"

namespace weft::graph {
namespace {

/// Puts a binding in one group with all those whose values it reads.
void join(std::vector<std::vector<Binding>>& groups, const Binding& binding) {
  const std::vector<Buffer> operands = binding.operands();
  const auto is_read = [&](const Binding& member) { return contains(operands, member.tensor()); };
  std::vector<Binding> joined;
  for (std::vector<Binding>& group : groups) {
    if (std::ranges::any_of(group, is_read))
      joined = concatenated(std::move(joined), std::exchange(group, {}));
  }
  std::erase_if(groups, std::mem_fn(&std::vector<Binding>::empty));
  groups.push_back(concatenated(std::move(joined), {binding}));
}

void hoist_from(Function& function, const Module& module, std::vector<Function>& hoisted) {
  const auto is_hoisted = [](const Binding& binding) {
    return binding.call(Call::Kind::Init) || binding.call(Call::Kind::Repack);
  };
  if (std::ranges::any_of(function.body, is_hoisted)) return;
  const std::unordered_set<Buffer> weights = find_weights(function);
  std::unordered_set<Buffer> replaceable;
  std::vector<Binding> front;
  std::vector<Binding> fixed;
  std::vector<std::vector<Binding>> repackings;
  std::vector<Binding> rest;
  for (Binding& binding : function.body) {
    if (!weights.contains(binding.tensor())) {
      rest.push_back(binding);
      continue;
    }
    for (Value& result : binding.results) result.virtual_device = VirtualDevice::host();
    if (const auto* constant = std::get_if<Constant>(&binding.op)) {
      if (!constant->replaceable_as.empty()) replaceable.insert(binding.tensor());
      front.push_back(binding);
    } else if (std::ranges::any_of(binding.operands(), [&](const Buffer& operand) {
                 return replaceable.contains(operand);
               })) {
      replaceable.insert(binding.tensor());
      join(repackings, binding);
    } else {
      fixed.push_back(binding);
    }
  }

  const Outliner outliner(function);
  // A kernel reads a weight wherever it runs, but a result must be on its device.
  for (Result& result : function.results) {
    if (!result.virtual_device.is_gpu() || !weights.contains(result.tensor)) continue;
    const Buffer weight = result.tensor;
    result.tensor = Buffer(weight.name(), weight.type(), weight.shape());
    rest.push_back(
        {{{result.tensor, result.virtual_device}}, DeviceCopy{weight, VirtualDevice::host()}});
  }

  const auto hoist = [&](Call::Kind kind, std::string_view stem, std::vector<Binding> bindings) {
    auto [callee, call] =
        outliner.outline(kind, module.unused_name(stem, hoisted.size()), std::move(bindings));
    for (Value& result : call.results) result.location.clear();
    front.push_back(std::move(call));
    hoisted.push_back(std::move(callee));
  };
  if (!fixed.empty()) hoist(Call::Kind::Init, "init", std::move(fixed));
  for (std::vector<Binding>& group : repackings)
    hoist(Call::Kind::Repack, "repack", std::move(group));
  function.body = concatenated(std::move(front), rest);
}

}  // namespace

void hoist_weights(Module& module) {
  std::vector<Function> hoisted;
  for (Function* function : module.graph_functions()) hoist_from(*function, module, hoisted);
  module.functions.insert(module.functions.begin(), hoisted.begin(), hoisted.end());
}

}  // namespace weft::graph
