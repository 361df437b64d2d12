#include "graph/variants.h"

#include "arith/simplify.h"
#include "arith/visit.h"

namespace weft::graph {
namespace {

/// Puts numbers in the place of symbols, in a function of formulas.
Function specialized(Function function, const ExprMap& numbers) {
  const auto pinned = [&](const Expr& extent) { return simplify(substitute(extent, numbers)); };
  std::unordered_map<Buffer, Buffer> tensors;
  const auto pin = [&](Buffer& tensor) {
    const Buffer old = tensor;
    tensors[old] = tensor = Buffer(old.name(), old.type(), mapped(old.shape(), pinned));
  };
  for (Value& param : function.params) pin(param.tensor);
  for (Binding& binding : function.body) {
    binding.replace_operands([&](const Buffer& operand) { return tensors.at(operand); });
    pin(binding.results.front().tensor);
    Formula& formula = *binding.formula();
    for (auto* axes : {&formula.axes, &formula.reduce_axes}) {
      for (Axis& axis : *axes) axis.extent = pinned(axis.extent);
    }
    formula.value = substitute(formula.value, numbers);
  }
  for (Result& result : function.results) result.tensor = tensors.at(result.tensor);
  return function;
}

}  // namespace

ExprMap one_sample(const Expr& extent) {
  constexpr int64_t kSmall = 8;
  ExprMap ones;
  for (const Expr& symbol : collect(extent, Op::Symbol)) {
    if (typical_size(symbol) <= kSmall) ones[symbol] = 1;
  }
  return ones;
}

std::optional<Variant> few_rows_variant(const Function& kernel, const Target& target) {
  const auto is_tiled = [](const Binding& binding) {
    return binding.formula() != nullptr && binding.formula()->tile;
  };
  const auto first = std::ranges::find_if(kernel.body, is_tiled);
  // A GPU's attention has tiles for cooperative matrices alone.
  if (first == kernel.body.end() ||
      (target.is_gpu() && std::ranges::count_if(kernel.body, is_tiled) > 1))
    return std::nullopt;

  const Formula& product = *first->formula();
  const Expr& all_rows = product.axes[product.row_axis()].extent;
  const bool is_matrix = is_matrix_tile(target, product.tile.value_or(TileShape{}));
  ExprMap ones;
  Expr condition = boolean(true);
  for (const Expr& symbol : collect(all_rows, Op::Symbol)) {
    if (is_matrix && one_sample(symbol).empty()) continue;
    ones[symbol] = 1;
    condition = condition & eq(symbol, 1);
  }
  if (ones.empty()) return std::nullopt;

  Variant variant{specialized(kernel, ones), condition};
  variant.function.name += kFewRows;
  bool differs = is_matrix;
  for (Binding& binding : variant.function.body) {
    if (!is_tiled(binding)) continue;
    Formula& formula = *binding.formula();
    const TileShape planned = *formula.tile;
    const int64_t rows = typical_size(formula.axes[formula.row_axis()].extent);
    const int64_t columns =
        formula.axes.size() == 2 ? formula.axes.back().extent.as_integer().value_or(1) : 1;
    formula.tile = tile_for_few_rows(target, planned, formula.value.type(), rows,
                                     ceil_div(columns, planned.n));
    differs = differs || formula.tile != planned;
  }
  return differs ? std::optional(variant) : std::nullopt;
}

}  // namespace weft::graph
