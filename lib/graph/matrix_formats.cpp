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

  /// Half 0 is the low one on the left, and the high one on the right.
  Expr convert(const Expr& x, const Expr& half, bool on_left) const {
    if (plan_.format == OperandFormat::ByteTiles) return x;
    if (!splits()) return cast(DType::BF16, x);
    const SplitFloat halves = split_float(x);
    return select(eq(half, on_left ? 1 : 0), halves.high, halves.low);
  }

  /// Packs `operand`, a function of `along` and the columns, with the neighbours along the
  /// reduction that fill a 32-bit word side by side. `taps` are further axes of the reduction.
  Expr pack_right(const Formula& formula, const Expr& operand, const Axis& along,
                  const std::vector<Axis>& taps, Packer& packer) const {
    const TileShape& tile = plan_.tile;
    const Axis& n = formula.axes.back();
    const int64_t word = plan_.format == OperandFormat::ByteTiles ? 4 : 2;
    std::vector<PackedAxis> layout =
        axes_used({formula.axes.begin(), formula.axes.end() - 1}, operand);
    const size_t panel = layout.size();
    layout.push_back({ceil_div(n.extent, tile.n), n.var / tile.n});
    layout.push_back({step.extent, step.var});
    layout = concatenated(concatenated(layout, axes_used(taps, operand)),
                          {splits() ? PackedAxis{2, term_.var / 2} : PackedAxis{1, 0},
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

}  // namespace

void pack_matrix_tiles(Formula& formula, const ContractionPlan& plan, bool stages_left,
                       Packer& packer) {
  const TileShape& tile = plan.tile;
  const DType type = formula.value.type();
  const Axis m = formula.axes[formula.row_axis()];
  const Shape lengths = extents_of(formula.reduce_axes);
  const Axis k{Expr::var("k"), simplify(product(lengths))};
  const Expr flat = substitute(
      formula.value, zip_map(vars_of(formula.reduce_axes), unflatten_index(k.var, lengths)));
  const Expr x = plan.format == OperandFormat::ByteTiles ? flat.arg(0).arg(0) : flat.arg(0);
  const Steps steps(plan, k.extent);

  Expr left = steps.convert(padded_at(x, {k}, {steps.step.var * tile.k + steps.depth.var}),
                            steps.left_half().index, true);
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
      packer);
  formula.reduce_axes = concatenated(concatenated({steps.step}, steps.terms()), {steps.depth});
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
  const Expr right = steps.pack_right(formula, windows.weight, windows.channel, taps, packer);
  wide.reduce_axes =
      concatenated(concatenated(concatenated({steps.step}, taps), steps.terms()), {steps.depth});
  wide.value = cast(formula.value.type(), left) * cast(formula.value.type(), right);

  std::vector<Expr> at = vars_of(formula.axes);
  at[row_axis] = flatten_index(unflatten_index(at[row_axis], positions), grid);
  formula = {.axes = formula.axes, .value = Simplifier(formula.axes)(packer.add("wide", wide)(at))};
}

}  // namespace weft::graph
