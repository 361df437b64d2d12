#include "arith/simplify.h"
#include "arith/visit.h"
#include "graph/packing.h"
#include "graph/passes/passes.h"

namespace weft::graph {
namespace {

constexpr int64_t kRowPart = 4096;
constexpr int64_t kColumnPart = 64;
constexpr int64_t kShortRow = 32;
constexpr int64_t kEnoughResults = 8;

void split(Formula& formula, Packer& packer) {
  const std::vector<Expr> loads = collect(formula.value, Op::Load);
  if (loads.empty() || typical_count(formula.all_axes()) < 16 * kRowPart ||
      typical_count(formula.reduce_axes) < 16 * kColumnPart)
    return;
  const Expr leader = std::ranges::max(
      loads, {}, [](const Expr& load) { return typical_size(product(load.buffer().shape())); });
  Formula partial = formula;
  std::vector<Axis> steps = formula.reduce_axes;
  split_at_divisions(partial, steps);
  partial.reduce_axes = steps;
  for (const Expr& load : loads_of(partial.value, leader.buffer()))
    sort_by_stride(partial.reduce_axes, load);

  // A short run of neighbours, as the channels of one group are, is left to the second reduction.
  std::vector<Axis> later;
  if (steps.size() > 1 && typical_size(partial.reduce_axes.back().extent) < kShortRow) {
    later = {partial.reduce_axes.back()};
    partial.reduce_axes.pop_back();
    partial.axes.push_back(later.front());
  }
  const bool along_rows = later.empty() && partial.reduces_rows();
  const int64_t results = typical_count(partial.axes);
  if (along_rows ? results >= kEnoughResults : later.empty() && results >= kRowPart) return;

  Axis& outermost = partial.reduce_axes.front();
  const int64_t inner = typical_count({partial.reduce_axes.begin() + 1, partial.reduce_axes.end()});
  const int64_t length = ceil_div(along_rows ? kRowPart : kColumnPart, inner);
  const Axis part{Expr::var("part"), simplify(ceil_div(outermost.extent, length))};
  const Expr position = part.var * length + outermost.var;
  partial.value = if_else(lt(position, outermost.extent),
                          substitute(partial.value, {{outermost.var, position}}),
                          identity_of(formula.combiner, formula.value.type()));
  outermost.extent = length;
  partial.axes.insert(along_rows ? partial.axes.end() : partial.axes.begin(), part);

  // Those neighbours and the axis around them make one row of vectors.
  std::vector<Expr> at = vars_of(partial.axes);
  if (!later.empty() && !formula.axes.empty()) {
    const std::vector<Axis> pair(partial.axes.end() - 2, partial.axes.end());
    const Axis merged{Expr::var("i"), simplify(product(extents_of(pair)))};
    partial.value = substitute(
        partial.value, zip_map(vars_of(pair), unflatten_index(merged.var, extents_of(pair))));
    partial.axes.pop_back();
    partial.axes.back() = merged;
    at.pop_back();
    at.back() = flatten_index(vars_of(pair), extents_of(pair));
  }
  formula.reduce_axes = concatenated({part}, later);
  formula.value = packer.add("partial", partial)(at);
}

}  // namespace

void split_reductions(Function& function) {
  const std::unordered_set<Buffer> weights = find_weights(function);
  std::vector<Binding> body;
  for (Binding& binding : function.body) {
    Packer packer(binding, body);
    Formula* formula = binding.formula();
    if (formula != nullptr && formula->kind == Formula::Kind::Reduce &&
        !weights.contains(binding.tensor()))
      split(*formula, packer);
    body.push_back(std::move(binding));
  }
  function.body = std::move(body);
}

}  // namespace weft::graph
