#include "graph/outline.h"

namespace weft::graph {

Outliner::Outliner(const Function& caller)
    : users_(count_users(caller)), values_(values_of(caller)) {}

std::pair<Function, Binding> Outliner::outline(Call::Kind kind, std::string name,
                                               std::vector<Binding> bindings) const {
  Function function{.name = std::move(name), .body = std::move(bindings)};
  Call call{kind, function.name, {}};
  Location location;
  std::unordered_set<Buffer> in_scope;
  for (const Binding& binding : function.body) {
    for (const Buffer& operand : binding.operands()) {
      if (!in_scope.insert(operand).second) continue;
      function.params.push_back({operand, values_.at(operand).virtual_device});
      call.args.push_back(operand);
    }
    for (const Value& result : binding.results) in_scope.insert(result.tensor);
    merge_location(location, binding.results.front().location);
  }

  auto inner_users = count_users(function);
  std::vector<Value> results;
  for (const Binding& binding : function.body) {
    for (const Value& result : binding.results) {
      const auto all = users_.find(result.tensor);
      if (all != users_.end() && all->second == inner_users[result.tensor]) continue;
      function.results.push_back({result.tensor});
      results.push_back({result.tensor, result.virtual_device, location});
    }
  }
  return {std::move(function), Binding{std::move(results), std::move(call)}};
}

}  // namespace weft::graph
