#include "arith/visit.h"
#include "graph/passes/passes.h"

namespace weft::graph {
namespace {

/// The scale in `(sum + bias) * scale` or `sum * scale`, and that product without it on the sum.
struct ScaledSum {
  Expr product;
  Expr scale;
  Expr rest;
};

std::optional<ScaledSum> find_scale(const Expr& value, const Expr& sum,
                                    const std::unordered_set<Buffer>& weights) {
  for (const Expr& product : collect(value, Op::Mul)) {
    const Expr& scaled = product.arg(0);
    const Expr& scale = product.arg(1);
    if (!scale.is(Op::Load) || !weights.contains(scale.buffer())) continue;
    // The sum must reach the result through this product alone.
    if (uses(substitute(value, {{product, scale}}), sum)) continue;
    if (scaled == sum) return ScaledSum{product, scale, sum};
    if (scaled.is(Op::Add) && scaled.arg(0) == sum && !uses(scaled.arg(1), sum)) {
      return ScaledSum{product, scale, sum + scaled.arg(1) * scale};
    }
  }
  return std::nullopt;
}

/// Rewrites both formulas, and returns the scaled weights that they now need.
std::optional<Binding> fold_scale(Binding& contraction, Formula& map,
                                  const std::unordered_set<Buffer>& weights) {
  Formula& formula = *contraction.formula();
  const Expr weight = formula.value.arg(1);
  const std::vector<Expr> sums = loads_of(map.value, contraction.tensor());
  if (sums.size() != 1 || !is_float(weight.type()) || !weight.is(Op::Load) ||
      !weights.contains(weight.buffer())) {
    return std::nullopt;
  }
  const auto found = find_scale(map.value, sums.front(), weights);
  if (!found) return std::nullopt;

  // Say the scale's position in the contraction's axes. The weights must vary along all of them.
  ExprMap to_own_axes;
  for (size_t axis = 0; axis < formula.axes.size(); ++axis) {
    const Expr& index = sums.front().arg(axis);
    if (contains(map.axes, Axis{index, formula.axes[axis].extent}))
      to_own_axes[index] = formula.axes[axis].var;
  }
  const Expr scale = substitute(found->scale, to_own_axes);
  const auto moves_weight = [&](const Expr& var) { return uses(weight, var); };
  if (!std::ranges::all_of(collect(scale, Op::Var), moves_weight)) return std::nullopt;

  std::vector<Axis> axes = formula.all_axes();
  std::erase_if(axes, [&](const Axis& axis) { return !moves_weight(axis.var); });
  const std::vector<Axis> own = make_axes(extents_of(axes));
  Binding scaled = contraction.helper(
      "scaled",
      {.axes = own, .value = substitute(weight * scale, zip_map(vars_of(axes), vars_of(own)))});
  formula.value = formula.value.arg(0) * scaled.tensor()(vars_of(axes));
  map.value = substitute(map.value, {{found->product, found->rest}});
  return scaled;
}

}  // namespace

void fold_scales(Function& function) {
  const std::unordered_set<Buffer> weights = find_weights(function);
  auto users = count_users(function);

  // A contraction waits for its only user, since the scale may be defined between the two.
  std::unordered_map<Buffer, size_t> contractions;
  std::vector<Binding> body;
  std::vector<bool> moved;
  for (Binding& binding : function.body) {
    Formula* formula = binding.formula();
    for (const Buffer& operand : binding.operands()) {
      const auto found = contractions.find(operand);
      if (found == contractions.end() || formula == nullptr || !formula->is_map()) continue;
      Binding contraction = body[found->second];
      if (auto scaled = fold_scale(contraction, *formula, weights)) {
        moved[found->second] = true;
        body.push_back(std::move(*scaled));
        body.push_back(std::move(contraction));
      }
    }
    if (formula != nullptr && formula->is_contraction() && users[binding.tensor()] == 1) {
      contractions[binding.tensor()] = body.size();
    }
    body.push_back(std::move(binding));
    moved.resize(body.size());
  }
  function.body.clear();
  for (size_t index = 0; index < body.size(); ++index) {
    if (!moved[index]) function.body.push_back(std::move(body[index]));
  }
}

}  // namespace weft::graph
