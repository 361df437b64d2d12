#include "graph/attention.h"

#include "arith/simplify.h"
#include "arith/visit.h"
#include "target/gpu.h"

namespace weft::graph {
namespace {

/// The size of a product of activations on cooperative matrices, whose columns are a constant.
std::optional<ContractionSize> measure(const Binding& binding,
                                       const std::unordered_set<Buffer>& weights) {
  const Formula& formula = *binding.formula();
  if (!formula.tile || !formula.axes.back().extent.as_integer() ||
      reads_only(formula.value.arg(1), weights))
    return std::nullopt;
  const TileShape extents{typical_size(formula.axes[formula.row_axis()].extent),
                          typical_size(formula.axes.back().extent),
                          typical_count(formula.reduce_axes)};
  const DType type = without_cast(formula.value.arg(0)).type();
  if (formula.reduce_axes.back().extent != formula.tile->k || formula.tile->k % 16 != 0 ||
      type != without_cast(formula.value.arg(1)).type() || size_of(type) != 2)
    return std::nullopt;
  return ContractionSize{
      .type = type,
      .extents = extents,
      .batch = typical_count(formula.axes) / std::max<int64_t>(extents.m * extents.n, 1),
      .last_depth = formula.tile->k};
}

}  // namespace

bool tile_as_attention(std::vector<Binding>& stages,
                       const std::unordered_map<Buffer, int64_t>& users,
                       const std::unordered_set<Buffer>& weights, const Target& target) {
  if (!std::ranges::all_of(stages, [&](const Binding& stage) {
        return stage.formula() != nullptr &&
               stage.device().without_scope() == stages.front().device().without_scope();
      }))
    return false;
  Binding& first = stages.front();
  Binding& second = stages.end()[stages.back().formula()->tile ? -1 : -2];
  const auto scores = measure(first, weights);
  const auto values = measure(second, weights);
  if (!scores || !values || first.formula()->row_axis() != second.formula()->row_axis())
    return false;

  const Shape& shape = first.tensor().shape();
  const Shape rows(shape.begin(), shape.end() - 1);
  std::vector<Buffer> own;
  auto inner_users = count_users({.name = "", .body = stages});
  for (const Binding& stage : stages) {
    const Formula& formula = *stage.formula();
    const Shape extents = extents_of(formula.all_axes());
    const bool is_between = &stage > &first && &stage < &second;
    const bool spans_rows =
        formula.is_map() ? extents == shape || extents == rows
                         : !formula.tile && extents == shape && stage.tensor().shape() == rows;
    if (is_between && !spans_rows) return false;
    if (&stage != &stages.back() && users.at(stage.tensor()) != inner_users[stage.tensor()])
      return false;
    for (const Expr& load : collect(formula.value, Op::Load)) {
      if (!contains(own, load.buffer())) continue;
      const bool is_right = formula.tile && !loads_of(formula.value.arg(1), load.buffer()).empty();
      const bool skips_product = &stage > &second && load.buffer() != second.tensor();
      if (is_right || skips_product || formula.aligned_axes(load) < rows.size()) return false;
    }
    own.push_back(stage.tensor());
  }
  if (second.tensor().rank() != shape.size() ||
      (&second != &stages.back() && !stages.back().formula()->is_pointwise_in(second.tensor())))
    return false;

  const auto tiles = plan_gpu_attention(target.gpu(), *scores, *values);
  if (!tiles) return false;
  first.formula()->tile = tiles->front();
  second.formula()->tile = tiles->back();
  return true;
}

}  // namespace weft::graph
