#include "graph/outline.h"
#include "graph/passes/passes.h"

namespace weft::graph {

void hoist_weights(Module& module) {
  Function& function = module.main();
  const std::unordered_set<Buffer> weights = find_weights(function);
  const Outliner outliner(function);
  std::vector<Binding> constants;
  std::vector<Binding> hoisted;
  std::vector<Binding> rest;
  for (const Binding& binding : function.body) {
    const bool is_constant = std::holds_alternative<Constant>(binding.op);
    if (std::holds_alternative<Call>(binding.op)) return;  // The pass has run already.
    (is_constant                          ? constants
     : weights.contains(binding.tensor()) ? hoisted
                                          : rest)
        .push_back(binding);
  }
  if (hoisted.empty()) return;

  auto [init, call] = outliner.outline(std::string(kInitFunction), std::move(hoisted));
  for (Value& result : call.results) result.location.clear();
  constants.push_back(std::move(call));
  function.body = concatenated(std::move(constants), rest);
  module.functions.insert(module.functions.end() - 1, std::move(init));
}

}  // namespace weft::graph
