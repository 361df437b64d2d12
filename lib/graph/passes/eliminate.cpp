#include "arith/visit.h"
#include "graph/passes/passes.h"

namespace weft::graph {

void eliminate_common_subexpressions(Function& function) {
  std::unordered_map<Buffer, Buffer> replacements;
  const auto replaced = [&](const Buffer& tensor) {
    const auto found = replacements.find(tensor);
    return found != replacements.end() ? found->second : tensor;
  };
  // With the same variables for their axes, equal formulas have the same node as their value.
  std::vector<Expr> canonical_vars;
  std::unordered_map<Expr, std::vector<const Binding*>> seen;

  for (Binding& binding : function.body) {
    binding.replace_operands(replaced);
    const Formula* formula = binding.formula();
    if (formula == nullptr) continue;

    const std::vector<Expr> vars = vars_of(formula->all_axes());
    while (canonical_vars.size() < vars.size()) canonical_vars.push_back(Expr::var("axis"));
    auto& candidates = seen[substitute(formula->value, zip_map(vars, canonical_vars))];
    const auto traits = [](const Binding& of) {
      const Formula& own = *of.formula();
      return std::tuple(own.kind, own.combiner, own.tile, of.tensor().shape(),
                        extents_of(own.reduce_axes), of.results.front().virtual_device);
    };
    const auto same = std::ranges::find_if(
        candidates, [&](const Binding* other) { return traits(*other) == traits(binding); });
    if (same == candidates.end()) {
      candidates.push_back(&binding);
    } else {
      replacements[binding.tensor()] = (*same)->tensor();
    }
  }
  for (Result& result : function.results) result.tensor = replaced(result.tensor);
  std::erase_if(function.body,
                [&](const Binding& binding) { return replacements.contains(binding.tensor()); });
}

void eliminate_dead_code(Function& function) {
  std::unordered_set<Buffer> live;
  for (const Result& result : function.results) live.insert(result.tensor);
  const auto is_dead = [&](const Binding& binding) {
    // A loop checks that its values keep their shapes, which others rely on without reading them.
    return !binding.call(Call::Kind::Measure) && !binding.call(Call::Kind::While) &&
           !std::holds_alternative<Append>(binding.op) &&
           std::ranges::none_of(binding.results,
                                [&](const Value& value) { return live.contains(value.tensor); });
  };
  for (size_t index = function.body.size(); index-- > 0;) {
    if (is_dead(function.body[index])) continue;
    for (const Buffer& operand : function.body[index].operands()) live.insert(operand);
  }
  std::erase_if(function.body, is_dead);
}

}  // namespace weft::graph
