#include "graph/matrix_formats.h"

#include "arith/math.h"
#include "arith/simplify.h"
#include "arith/visit.h"

namespace weft::graph {
namespace {

/// One axis of a reduction, as steps of a tile. Split floats take three terms at each step, in the
/// order that keeps one of the two tiles loaded between them.
class Steps {
 public:
  Steps(const ContractionPlan& plan, const Expr& length)
      : step{Expr::var("step"), simplify(ceil_div(length, plan.tile.k))},
        depth{Expr::var("k"), plan.tile.k},
        plan_(plan) {}

  const Axis step;
  const Axis depth;

  bool splits() const { return plan_.format == OperandFormat::SplitFloat; }
  std::vector<Axis> terms() const { return splits() ? std::vector{term_} : std::vector<Axis>(); }
  PackedAxis left_half() const {
    return splits() ? PackedAxis{2, min(term_.var, 1)} : PackedAxis{1, 0};
  }

  PackedAxis right_half() const {
    return splits() ? PackedAxis{2, term_.var / 2} : PackedAxis{1, 0};
  }
  std::vector<Axis> axes(const std::vector<Axis>& taps = {}) const {
    return concatenated(concatenated(concatenated({step}, taps), terms()), {depth});
  }

  /// An operand over `along`, as an expression over these axes.
  Expr staged(const Expr& operand, const Axis& along, bool on_left) const {
    return convert(padded_at(operand, {along}, {step.var * depth.extent + depth.var}),
                   (on_left ? left_half() : right_half()).index, on_left);
  }

  /// Half 0 is the low one on the left, and the high one on the right.
  Expr convert(const Expr& x, const Expr& half, bool on_left) const {
    if (plan_.format == OperandFormat::ByteTiles) return x;
    if (plan_.format == OperandFormat::Float16)
      return x.is(Op::If)
                 ? if_else(x.arg(0), convert(x.arg(1), half, on_left),
                           convert(x.arg(2), half, on_left))
                 : cast(DType::F16, without_cast(x).type() == DType::F16 ? without_cast(x) : x);
    if (!splits()) return cast(DType::BF16, x);
    const SplitFloat halves = split_float(x);
    return select(eq(half, on_left ? 1 : 0), halves.high, halves.low);
  }

  /// Packs `operand`, a function of `along` and the columns, with `word` neighbours along the
  /// reduction side by side. `taps` are further axes of the reduction.
  Expr pack_right(const Formula& formula, const Expr& operand, const Axis& along,
                  const std::vector<Axis>& taps, int64_t word, Packer& packer) const {
    const TileShape& tile = plan_.tile;
    const Axis& n = formula.axes.back();

    std::vector<PackedAxis> layout =
        axes_used({formula.axes.begin(), formula.axes.end() - 1}, operand);
    const size_t panel = layout.size();
    layout.push_back({ceil_div(n.extent, tile.n), n.var / tile.n});
    layout.push_back({step.extent, step.var});
    layout = concatenated(concatenated(layout, axes_used(taps, operand)),
                          {right_half(),
                           {tile.k / word, depth.var / word},
                           {tile.n * word, n.var % tile.n * word + depth.var % word}});
    return packer.pack(layout, [&](const auto& i) {
      const auto end = i.end();
      const std::vector at = {i[panel] * tile.n + end[-1] / word,
                              i[panel + 1] * tile.k + end[-2] * word + end[-1] % word};
      return convert(padded_at(operand, {n, along}, at), end[-3], false);
    });
  }

 private:
  const ContractionPlan& plan_;
  Axis term_{Expr::var("term"), 3};
};

/// AMX reads the right operand in 32-bit words.
int64_t word_of(const ContractionPlan& plan) {
  return plan.format == OperandFormat::ByteTiles ? 4 : 2;
}

/// The product with all axes of the reduction as one.
std::pair<Expr, Axis> flattened(const Formula& formula) {
  const Shape lengths = extents_of(formula.reduce_axes);
  const Axis k{Expr::var("k"), simplify(product(lengths))};
  return {substitute(formula.value,
                     zip_map(vars_of(formula.reduce_axes), unflatten_index(k.var, lengths))),
          k};
}

}  // namespace

void stage_matrix_tiles(Formula& formula, const ContractionPlan& plan, bool by_weights,
                        Packer& packer) {
  const auto [flat, k] = flattened(formula);
  const Steps steps(plan, k.extent);
  const Expr right = by_weights ? steps.pack_right(formula, flat.arg(1), k, {}, plan.tile.k, packer)
                                : steps.staged(flat.arg(1), k, false);
  formula.reduce_axes = steps.axes();
  formula.value = Simplifier(formula.all_axes())(
      cast(DType::F32, steps.staged(flat.arg(0), k, true)) * cast(DType::F32, right));
}

void pack_matrix_tiles(Formula& formula, const ContractionPlan& plan, bool stages_left,
                       Packer& packer) {
  const TileShape& tile = plan.tile;
  const DType type = formula.value.type();
  const Axis m = formula.axes[formula.row_axis()];
  const auto [flat, k] = flattened(formula);
  const Expr x = plan.format == OperandFormat::ByteTiles ? flat.arg(0).arg(0) : flat.arg(0);
  const Steps steps(plan, k.extent);

  Expr left = steps.staged(x, k, true);
  // Bytes that lie in whole tiles already are read where they are.
  const bool is_whole = simplify(m.extent % tile.m + k.extent % tile.k) == 0;
  if (!stages_left && !(is_whole && plan.format == OperandFormat::ByteTiles &&
                        x.args() == std::vector{m.var, k.var})) {
    std::vector<Axis> batch(formula.axes.begin(), formula.axes.end() - 1);
    std::erase(batch, m);
    const std::vector<PackedAxis> tiles = {{ceil_div(m.extent, tile.m), m.var / tile.m},
                                           {steps.step.extent, steps.step.var},
                                           steps.left_half(),
                                           {tile.m, m.var % tile.m},
                                           {tile.k, steps.depth.var}};
    left = packer.pack(concatenated(axes_used(batch, x), tiles), [&](const auto& all) {
      const auto i = all.end() - std::ssize(tiles);
      return steps.convert(padded_at(x, {m, k}, {i[0] * tile.m + i[3], i[1] * tile.k + i[4]}), i[2],
                           true);
    });
  }
  const Expr right = steps.pack_right(
      formula, plan.format == OperandFormat::ByteTiles ? flat.arg(1).arg(0) : flat.arg(1), k, {},
      word_of(plan), packer);
  formula.reduce_axes = steps.axes();
  formula.value = Simplifier(formula.all_axes())(cast(type, left) * cast(type, right));
}

void pack_matrix_windows(Formula& formula, const Windows& windows, const ContractionPlan& plan,
                         Packer& packer) {
  // Coordinates with the same remainder by the strides make one phase, in which a tap is an offset.
  Shape grid;
  Shape strides;
  Shape positions;
  std::vector<Expr> offset;
  std::vector<Expr> phase;
  std::vector<Axis> taps;
  for (const Windows::Dimension& along : windows.dimensions) {
    grid.push_back(simplify(ceil_div(along.reach(), along.stride)));
    strides.emplace_back(along.stride);
    positions.push_back(along.position.extent);
    const Expr tap = along.tap.extent == 1 ? 0 : along.tap.var * along.dilation;
    offset.push_back(tap / along.stride);
    phase.push_back(tap % along.stride);
    if (along.tap.extent != 1) taps.push_back(along.tap);
  }
  const TileShape& tile = plan.tile;
  const auto last = mapped(positions, [](const Expr& extent) { return extent - 1; });
  const Axis rows{Expr::var("row"),
                  simplify(ceil_div(max(flatten_index(last, grid) + 1, 0), tile.m) * tile.m)};
  const Steps steps(plan, windows.channel.extent);
  const Expr shift = flatten_index(offset, grid);
  const Expr most_shift = substitute(
      shift, zip_map(vars_of(taps), mapped(taps, [](const Axis& tap) { return tap.extent - 1; })));

  Formula wide = formula;
  const size_t row_axis = formula.row_axis();
  wide.axes[row_axis] = rows;
  std::vector<Axis> groups(formula.axes.begin(), formula.axes.end() - 1);
  std::erase(groups, formula.axes[row_axis]);
  const std::vector<PackedAxis> planes = {{steps.step.extent, steps.step.var},
                                          {product(strides), flatten_index(phase, strides)},
                                          steps.left_half(),
                                          {rows.extent + most_shift, rows.var + shift},
                                          {tile.k, steps.depth.var}};
  const Expr left =
      packer.pack(concatenated(axes_used(groups, windows.image), planes), [&](const auto& all) {
        const auto i = all.end() - std::ssize(planes);
        std::vector<Expr> coordinates = unflatten_index(i[3], grid);
        for (size_t axis = 0; axis < grid.size(); ++axis)
          coordinates[axis] =
              coordinates[axis] * strides[axis] + unflatten_index(i[1], strides)[axis];
        return steps.convert(windows.image_at(coordinates, i[0] * tile.k + i[4]), i[2], true);
      });
  const Expr right =
      steps.pack_right(formula, windows.weight, windows.channel, taps, word_of(plan), packer);
  wide.reduce_axes = steps.axes(taps);
  wide.value = cast(formula.value.type(), left) * cast(formula.value.type(), right);

  std::vector<Expr> at = vars_of(formula.axes);
  at[row_axis] = flatten_index(unflatten_index(at[row_axis], positions), grid);
  formula = {.axes = formula.axes, .value = Simplifier(formula.axes)(packer.add("wide", wide)(at))};
}

}  // namespace weft::graph
