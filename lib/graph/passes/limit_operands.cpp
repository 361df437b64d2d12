#include "arith/visit.h"
#include "graph/binding_limit.h"
#include "graph/passes/passes.h"

namespace weft::graph {

void limit_operands(Function& function, const Target& target) {
  const BindingLimit limit(function, target);
  const auto buffers_needed = [&](const Expr& expr) { return limit.buffers_needed({expr}); };
  std::vector<Binding> body;
  for (Binding& binding : function.body) {
    Formula* formula = binding.formula();
    constexpr int kMostParts = 4096;
    int parts = 0;
    while (formula != nullptr && !formula->is_contraction() &&
           !limit.allows(binding.device(), {formula->value})) {
      // Follow the operands down to the largest part that fits, and keep the guards on the way.
      Expr part = formula->value;
      std::vector<std::pair<Expr, size_t>> path;
      Expr guard = boolean(true);
      const auto guarded = [&] { return if_else(guard, part, constant(part.type(), 0)); };

      while (!part.args().empty() && !limit.allows(binding.device(), {guarded()})) {
        // A costly condition goes first, since it would guard whatever is taken from a branch.
        const auto next = part.is(Op::If) && buffers_needed(part.arg(0)) > 1
                              ? part.args().begin()
                              : std::ranges::max_element(part.args(), {}, buffers_needed);
        const auto side = next - part.args().begin();
        if (part.is(Op::If) && side > 0)
          guard = guard & (side == 1 ? part.arg(0) : logical_not(part.arg(0)));
        path.emplace_back(part, side);
        part = path.back().first.arg(side);
      }
      if (buffers_needed(part) < 2 || ++parts > kMostParts) break;
      std::vector<Axis> axes = formula->all_axes();
      std::erase_if(axes, [&](const Axis& axis) { return !uses(guarded(), axis.var); });
      body.push_back(binding.helper("part", {.axes = axes, .value = guarded()}));
      formula->value = body.back().tensor()(vars_of(axes));
      for (; !path.empty(); path.pop_back()) {
        std::vector<Expr> args = path.back().first.args();
        args[path.back().second] = formula->value;
        formula->value = path.back().first.with_args(args);
      }
    }
    body.push_back(std::move(binding));
  }
  function.body = std::move(body);
}

}  // namespace weft::graph
