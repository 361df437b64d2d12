#include "arith/simplify.h"
#include "graph/known_values.h"
#include "graph/passes/passes.h"

namespace weft::graph {

void fold_constants(Function& function) {
  KnownValues known;
  for (Binding& binding : function.body) {
    known.add(binding);
    Formula* formula = binding.formula();
    if (formula == nullptr) continue;
    const std::vector<Expr>* elements = known.elements(binding.tensor());
    const auto is_constant = [](const Expr& element) { return element.is(Op::Constant); };
    if (elements != nullptr && std::ranges::all_of(*elements, is_constant)) {
      binding.op = constant_of(mapped(*elements, &Expr::value));
    } else if (!formula->is_contraction()) {  // Whose operands must stay loads.
      formula->value = Simplifier(formula->all_axes())(known.fold_loads(formula->value));
    }
  }
}

}  // namespace weft::graph
