#include "graph/half_copies.h"

#include "arith/visit.h"

namespace weft::graph {

HalfCopies::HalfCopies(const Function& function) {
  for (const Binding& binding : function.body) {
    const Formula* formula = binding.formula();
    const bool pads = formula != nullptr && only_pads(*formula);
    if (pads) paddings_[binding.tensor()] = *formula;
    if (formula != nullptr && !pads && binding.tensor().type() == DType::F32)
      candidates_.insert(binding.tensor());
    if (pads || (formula != nullptr && formula->is_contraction())) continue;
    for (const Buffer& operand : binding.operands()) candidates_.erase(operand);
  }
  for (const Result& result : function.results) candidates_.erase(result.tensor);
}

Expr HalfCopies::read_from(const Expr& product, const std::unordered_set<Buffer>& weights,
                           Packer& packer) const {
  return product.with_args(mapped(product.args(), [&](const Expr& side) {
    if (!side.is(Op::Load) || weights.contains(side.buffer())) return side;
    const Expr padded =
        paddings_.contains(side.buffer()) ? paddings_.at(side.buffer()).at(side.args()) : side;
    return rewrite(padded, [&](const Expr& load) {
      if (!load.is(Op::Load) || !candidates_.contains(load.buffer())) return load;
      const std::vector<Axis> axes = make_axes(load.buffer().shape());
      return cast(DType::F32,
                  packer.add("half", {.axes = axes,
                                      .value = cast(DType::F16, load.buffer()(vars_of(axes)))})(
                      load.args()));
    });
  }));
}

}  // namespace weft::graph
