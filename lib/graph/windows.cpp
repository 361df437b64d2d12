#include "graph/windows.h"

#include <numeric>

#include "arith/polynomial.h"
#include "arith/simplify.h"
#include "arith/visit.h"
#include "graph/packing.h"

namespace weft::graph {
namespace {

/// The one index of `load` that moves with `var`, and by how much, if that is a positive number.
std::optional<std::pair<size_t, int64_t>> step_of(const Expr& load, const Expr& var) {
  const auto moves = [&](const Expr& index) { return uses(index, var); };
  if (std::ranges::count_if(load.args(), moves) != 1) return std::nullopt;
  const auto index = std::ranges::find_if(load.args(), moves);
  const int64_t step = linear_coefficient(*index, var).value_or(0).as_integer().value_or(0);
  return step > 0 ? std::optional(std::pair<size_t, int64_t>(index - load.args().begin(), step))
                  : std::nullopt;
}

/// Gives `dimension` the tap that moves the image in the most similar steps, and takes it from
/// `taps`.
void take_tap(Windows::Dimension& dimension, std::vector<Axis>& taps, Expr& image) {
  constexpr int64_t kMostSpread = 16;
  const Expr& position = dimension.position.var;
  const auto own = step_of(image, position);
  auto best = taps.end();
  int64_t unit = 0;
  for (auto tap = taps.begin(); own && tap != taps.end(); ++tap) {
    const auto step = step_of(image, tap->var);
    if (!step || step->first != own->first) continue;
    const int64_t common = std::gcd(own->second, step->second);
    const int64_t spread = own->second / common * (step->second / common);
    if (spread > (best == taps.end() ? kMostSpread : dimension.stride * dimension.dilation))
      continue;
    best = tap;
    unit = common;
    dimension = {dimension.position, *tap, own->second / common, step->second / common};
  }
  if (!own || best == taps.end()) return;
  std::vector<Expr> indices = image.args();
  indices[own->first] =
      substitute(indices[own->first], {{position, 0}, {best->var, 0}}) + position * unit;
  image = image.buffer()(indices);
  taps.erase(best);
}

}  // namespace

Expr Windows::image_at(const std::vector<Expr>& coordinates, const Expr& at_channel) const {
  const auto axes = mapped(
      dimensions, [](const Dimension& along) { return Axis{along.position.var, along.reach()}; });
  return padded_at(image, concatenated(axes, {channel}), concatenated(coordinates, {at_channel}));
}

std::optional<Windows> find_windows(Formula formula) {
  std::vector<Axis> positions = {formula.axes[formula.row_axis()]};
  split_at_divisions(formula, positions, 0);
  std::vector<Axis> taps = formula.reduce_axes;
  formula.axes = concatenated(formula.axes, positions);
  split_at_divisions(formula, taps, 0);

  Windows windows{{}, {}, without_cast(formula.value.arg(0)), without_cast(formula.value.arg(1))};
  if (!windows.image.is(Op::Load)) return std::nullopt;
  for (const Axis& position : positions)
    windows.dimensions.push_back({position, {Expr::var("tap"), 1}});
  for (size_t index = positions.size(); index-- > 0;)
    take_tap(windows.dimensions[index], taps, windows.image);
  const auto overlaps = [](const Windows::Dimension& along) {
    return typical_size(along.tap.extent) > along.stride;
  };
  if (taps.size() != 1 || std::ranges::none_of(windows.dimensions, overlaps)) return std::nullopt;
  windows.channel = taps.front();
  return windows;
}

}  // namespace weft::graph
