#include "arith/simplify.h"
#include "arith/visit.h"
#include "graph/packing.h"
#include "graph/passes/passes.h"
#include "graph/windows.h"

namespace weft::graph {
namespace {

// F(4, 3), from the polynomials' values at 0, 1, -1, 2, -2 and infinity.
constexpr int64_t kOutputs = 4;
constexpr int64_t kTaps = 3;
constexpr int64_t kPoints = kOutputs + kTaps - 1;

using Line = std::vector<Expr>;

Expr plus(const Expr& a, double factor, const Expr& b) {
  return Expr::make(Op::Fma, {b, constant(b.type(), factor), a});
}

Line transform_image(const Line& d) {
  const std::array even = {plus(d[4], -4, d[2]), d[4] - d[2]};
  const std::array odd = {plus(d[3], -4, d[1]), d[3] - d[1]};
  return {plus(plus(d[4], -5, d[2]), 4, d[0]),
          even[0] + odd[0],
          even[0] - odd[0],
          plus(even[1], 2, odd[1]),
          plus(even[1], -2, odd[1]),
          plus(plus(d[5], -5, d[3]), 4, d[1])};
}

Line transform_weights(const Line& g) {
  const auto at = [&](double point, double scale) {
    return plus(plus(g[0], point, g[1]), point * point, g[2]) * constant(g[0].type(), 1 / scale);
  };
  return {at(0, 4), at(1, -6), at(-1, -6), at(2, 24), at(-2, 24), g[2]};
}

Line transform_products(const Line& m) {
  const std::array sums = {m[1] + m[2], m[3] + m[4]};
  const std::array differences = {m[1] - m[2], m[3] - m[4]};
  return {m[0] + sums[0] + sums[1], plus(differences[0], 2, differences[1]),
          plus(sums[0], 4, sums[1]), plus(differences[0], 8, differences[1]) + m[5]};
}

/// Element `at` of a square that is transformed along both axes. Once the two are unrolled, all
/// elements share their partial results.
Expr transformed(Line (*transform)(const Line&), int64_t side,
                 const std::function<Expr(int64_t, int64_t)>& element,
                 const std::array<Expr, 2>& at) {
  const auto along = [&](const std::function<Expr(int64_t)>& item, const Expr& position) {
    Line line(side);
    for (int64_t index = 0; index < side; ++index) line[index] = item(index);
    line = transform(line);
    Expr chosen = line.back();
    for (size_t index = line.size() - 1; index-- > 0;)
      chosen = select(eq(position, index), line[index], chosen);
    return chosen;
  };
  return along(
      [&](int64_t column) {
        return along([&](int64_t row) { return element(row, column); }, at[0]);
      },
      at[1]);
}

/// How many tiles there are along each dimension, if the transforms would pay for themselves.
std::optional<Shape> tiles_for(const Windows& windows, const Expr& filters) {
  Shape tiles;
  int64_t pixels = 1;
  for (const Windows::Dimension& along : windows.dimensions) {
    const bool is_plane = tiles.size() + 2 >= windows.dimensions.size();
    if (along.tap.extent != (is_plane ? kTaps : 1) || along.stride != 1 || along.dilation != 1)
      return std::nullopt;
    tiles.push_back(simplify(ceil_div(along.position.extent, is_plane ? kOutputs : 1)));
    pixels *= typical_size(along.position.extent);
  }
  const int64_t count = typical_size(product(tiles));
  const int64_t inputs = typical_size(windows.channel.extent);
  const int64_t outputs = typical_size(filters);
  const bool pays = tiles.size() >= 2 && count >= 16 &&
                    count * kOutputs * kOutputs * 2 < pixels * 3 &&
                    inputs * outputs >= 20 * (inputs + outputs);
  return pays ? std::optional(tiles) : std::nullopt;
}

void rewrite_convolution(Formula& formula, const Windows& windows, const Shape& tiles,
                         Packer& packer) {
  const size_t plane = tiles.size() - 2;
  const Expr count = simplify(product(tiles));
  const Axis filter = formula.axes.back();
  const auto map = [&](std::string_view suffix, const Shape& shape,
                       const Packer::Element& element) {
    const std::vector<Axis> axes = make_axes(shape);
    return packer.add(suffix, {.axes = axes, .value = element(vars_of(axes))});
  };
  const Buffer image =
      map("image", {count, kPoints, kPoints, windows.channel.extent}, [&](const auto& i) {
        return transformed(transform_image, kPoints,
                           [&](int64_t row, int64_t column) {
                             std::vector<Expr> at = unflatten_index(i[0], tiles);
                             at[plane] = at[plane] * kOutputs + row;
                             at.back() = at.back() * kOutputs + column;
                             return windows.image_at(at, i[3]);
                           },
                           {i[1], i[2]});
      });
  const Buffer weights =
      map("weights", {windows.channel.extent, kPoints, kPoints, filter.extent}, [&](const auto& i) {
        return cast(DType::F32,
                    transformed(transform_weights, kTaps,
                                [&](int64_t row, int64_t column) {
                                  return cast(
                                      DType::F64,
                                      substitute(windows.weight,
                                                 {{windows.dimensions[plane].tap.var, row},
                                                  {windows.dimensions.back().tap.var, column},
                                                  {windows.channel.var, i[0]},
                                                  {filter.var, i[3]}}));
                                },
                                {i[1], i[2]}));
      });
  const std::vector<Axis> axes = make_axes({count, kPoints, kPoints, filter.extent});
  const std::vector<Expr> i = vars_of(axes);
  const Expr& c = windows.channel.var;
  const Buffer products =
      packer.add("products", {Formula::Kind::Contract,
                              axes,
                              {windows.channel},
                              Op::Add,
                              image({i[0], i[1], i[2], c}) * weights({c, i[1], i[2], i[3]})});
  const Buffer results =
      map("tiles", {count, kOutputs, kOutputs, filter.extent}, [&](const auto& at) {
        return transformed(
            transform_products, kPoints,
            [&](int64_t row, int64_t column) { return products({at[0], row, column, at[3]}); },
            {at[1], at[2]});
      });

  std::vector<Expr> pixel = unflatten_index(
      formula.axes.front().var,
      mapped(windows.dimensions, [](const auto& along) { return along.position.extent; }));
  const Expr row = std::exchange(pixel[plane], pixel[plane] / kOutputs);
  const Expr column = std::exchange(pixel.back(), pixel.back() / kOutputs);
  const Expr fast = simplify(
      results({flatten_index(pixel, tiles), row % kOutputs, column % kOutputs, filter.var}));
  // The transforms spread an infinity over a tile, and may overflow. Such elements are summed
  // again.
  const Expr is_finite = lt(Expr::make(Op::Abs, {fast}), constant(DType::F32, INFINITY));
  formula.kind = Formula::Kind::Reduce;
  formula.value = if_else(logical_not(is_finite), formula.value, constant(DType::F32, 0));
  formula = {.axes = formula.axes,
             .value = select(is_finite, fast, packer.add("again", formula)(vars_of(formula.axes)))};
}

}  // namespace

void use_winograd(Function& function, const Target& target, Precision precision) {
  if (precision == Precision::Exact) return;
  const std::unordered_set<Buffer> weights = find_weights(function);
  std::unordered_map<Buffer, Formula> paddings;
  std::vector<Binding> body;
  for (Binding& binding : function.body) {
    Formula* formula = binding.formula();
    const Target own = target.on(binding.device());
    if (formula != nullptr && only_pads(*formula)) paddings[binding.tensor()] = *formula;
    const bool may_apply = formula != nullptr && formula->is_contraction() && !formula->tile &&
                           formula->axes.size() == 2 && binding.tensor().type() == DType::F32 &&
                           !own.is_gpu() && !own.matrix_tile;
    auto windows = may_apply ? find_windows(*formula) : std::nullopt;
    const bool has_weights = windows && formula->value.arg(1).is(Op::Load) &&
                             weights.contains(windows->weight.buffer()) &&
                             windows->image.type() == DType::F32;
    if (const auto tiles =
            has_weights ? tiles_for(*windows, formula->axes.back().extent) : std::nullopt) {
      if (paddings.contains(windows->image.buffer()))
        windows->image = paddings[windows->image.buffer()].at(windows->image.args());
      Packer packer(binding, body);
      rewrite_convolution(*formula, *windows, *tiles, packer);
    }
    body.push_back(std::move(binding));
  }
  function.body = std::move(body);
}

}  // namespace weft::graph
