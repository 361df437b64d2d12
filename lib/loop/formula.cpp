#include "loop/formula.h"

#include "arith/simplify.h"

namespace weft {

Expr Formula::at(const std::vector<Expr>& indices) const {
  return substitute(value, zip_map(vars_of(axes), indices));
}

size_t Formula::row_axis() const {
  for (size_t axis = axes.size() - 1; axis-- > 0;) {
    if (!uses(value.arg(1), axes[axis].var)) return axis;
  }
  fail("a tiled contraction needs an axis that its right operand does not use");
}

std::optional<Expr> Formula::stride(const Expr& load, const Axis& axis) const {
  return linear_coefficient(Simplifier(all_axes())(offset_of(load)), axis.var);
}

bool Formula::walks_as_one(const Axis& outer, const Axis& inner) const {
  for (const Expr& load : collect(value, Op::Load)) {
    const auto outer_stride = stride(load, outer);
    const auto inner_stride = stride(load, inner);
    if (!outer_stride || !inner_stride || *outer_stride != simplify(*inner_stride * inner.extent))
      return false;
  }
  const Expr without_loads = rewrite(value, [](const Expr& node) {
    return node.is(Op::Load) ? cast(node.type(), Expr::symbol("element")) : node;
  });
  return !uses_any(without_loads, {outer.var, inner.var});
}

bool Formula::reads_in_place(const Expr& load) const {
  const Shape shape = extents_of(axes);
  return Simplifier(all_axes())
      .proves(eq(product(shape), product(load.buffer().shape())) &
              eq(offset_of(load), flatten_index(vars_of(axes), shape)));
}

bool Formula::is_pointwise_in(const Buffer& operand) const {
  const auto in_place = [&](const Expr& load) { return aligned_axes(load) == axes.size(); };
  const std::vector<Expr> loads = loads_of(value, operand);
  return is_map() && operand.rank() == axes.size() && !loads.empty() &&
         std::ranges::all_of(loads, in_place);
}

std::vector<Axis> Formula::digits_of(const Expr& index) const {
  std::vector<Axis> digits;
  std::ranges::copy_if(axes, std::back_inserter(digits),
                       [&](const Axis& axis) { return uses(index, axis.var); });
  std::ranges::stable_sort(digits, std::greater(), [&](const Axis& axis) {
    return linear_coefficient(index, axis.var).value_or(0).as_integer().value_or(INT64_MAX);
  });
  const bool counts = simplify(index - flatten_index(vars_of(digits), extents_of(digits))) == 0;
  return counts ? digits : std::vector<Axis>();
}

bool Formula::retiles(const Buffer& operand, const std::optional<TileShape>& shape) const {
  const std::vector<Expr> loads = loads_of(value, operand);
  if (!shape || !is_map() || operand.rank() != 2 || loads.size() != 1) return false;
  std::vector<Axis> others = axes;
  for (const auto& [axis, side] : {std::pair(0, shape->m), std::pair(1, shape->n)}) {
    const std::vector<Axis> digits = digits_of(loads.front().arg(axis));
    if (digits.empty() || digits.back().extent != side ||
        simplify(product(extents_of(digits)) - ceil_div(operand.shape()[axis], side) * side) != 0)
      return false;
    if (std::ranges::any_of(digits,
                            [&](const Axis& digit) { return std::erase(others, digit) == 0; }))
      return false;
    if (axis == 1 && digits.back() != axes.back()) return false;
  }
  // What remains may choose between the halves of a split float.
  return product(extents_of(others)).as_integer().value_or(INT64_MAX) <= 2;
}

size_t Formula::aligned_axes(const Expr& load) const {
  const Shape& shape = load.buffer().shape();
  size_t count = 0;
  while (count < std::min(axes.size(), shape.size()) && shape[count] == axes[count].extent &&
         (load.arg(count) == axes[count].var || shape[count] == 1)) {
    ++count;
  }
  return count;
}

bool Formula::reduces_rows() const {
  if (reduce_axes.empty()) return false;
  if (axes.empty()) return true;
  // Whichever of the two candidates has fewer scattered loads.
  const auto scattered = [&](const Axis& axis) {
    return std::ranges::count_if(collect(value, Op::Load), [&](const Expr& load) {
      const auto step = stride(load, axis);
      return step != Expr(0) && step != Expr(1);
    });
  };
  constexpr int64_t kShortestRow = 8;
  return typical_size(reduce_axes.back().extent) >= kShortestRow &&
         scattered(reduce_axes.back()) < scattered(axes.back());
}

void verify(const Formula& formula, const Buffer& result) {
  if (extents_of(formula.axes) != result.shape()) {
    fail("%{} has shape {}, and its axes {}", result.name(), result.shape(),
         extents_of(formula.axes));
  }
  if (formula.value.type() != result.type()) {
    fail("%{} holds {}, and is given {}", result.name(), result.type(), formula.value.type());
  }
  const std::vector<Expr> vars = vars_of(formula.all_axes());
  for (const Expr& var : collect(formula.value, Op::Var)) {
    if (!contains(vars, var)) fail("%{} uses {}, which is not one of its axes", result.name(), var);
  }
  for (const Axis& axis : formula.all_axes()) {
    if (axis.extent.reads_memory() || !collect(axis.extent, Op::Var).empty()) {
      fail("an extent of %{} is not made of numbers and symbols", result.name());
    }
  }
  if (formula.is_map() && !formula.reduce_axes.empty()) fail("a map cannot have reduce axes");
  if (formula.is_contraction() && (!formula.value.is(Op::Mul) || formula.combiner != Op::Add)) {
    fail("the contraction %{} is not a sum of products", result.name());
  }
  if (const auto& tile = formula.tile) {
    if (formula.axes.size() < 2 || formula.reduce_axes.empty() ||
        std::min({tile->m, tile->n, tile->k}) < 1) {
      fail("the tile of %{} needs three axes and positive sizes", result.name());
    }
  }
}

std::string print_formula(Printer& printer, const Formula& formula) {
  std::string text = formula.is_map() ? "map" : "contract";
  if (formula.kind == Formula::Kind::Reduce)
    text = fmt::format("reduce {}", name_of(formula.combiner));
  text += fmt::format(" [{}]", printer.list(vars_of(formula.axes)));
  if (!formula.is_map()) {
    const auto axes =
        mapped(formula.reduce_axes, [&](const Axis& axis) { return printer.axis(axis); });
    text += fmt::format(" over [{}]", fmt::join(axes, ", "));
  }
  if (const auto& tile = formula.tile)
    text += fmt::format(" tile [{}, {}, {}]", tile->m, tile->n, tile->k);
  text += " " + printer.expr(formula.value);
  for (const Axis& axis : formula.all_axes()) printer.release(axis.var);
  return text;
}

Formula parse_formula(Parser& parser, const Buffer& result) {
  const Parser::Scope scope(parser);
  Formula formula;
  if (parser.accept("reduce")) {
    formula.kind = Formula::Kind::Reduce;
    formula.combiner = parser.combiner();
  } else if (parser.accept("contract")) {
    formula.kind = Formula::Kind::Contract;
  } else if (!parser.accept("map")) {
    parser.expected("an operation");
  }
  const std::vector<Expr> vars = parser.list("[", "]", [&] { return parser.new_var(); });
  if (vars.size() != result.rank()) {
    fail("%{} has rank {}, and {} axes were given", result.name(), result.rank(), vars.size());
  }
  for (size_t axis = 0; axis < vars.size(); ++axis) {
    formula.axes.push_back({vars[axis], result.shape()[axis]});
  }
  if (!formula.is_map()) {
    parser.expect("over");
    formula.reduce_axes = parser.list("[", "]", [&] { return parser.axis(); });
  }
  if (formula.is_contraction() && parser.accept("tile")) {
    const auto sizes = parser.list("[", "]", [&] { return parser.take_integer(); });
    if (sizes.size() != 3) fail("a tile has three sizes: m, n and k");
    formula.tile = TileShape{sizes[0], sizes[1], sizes[2]};
  }
  formula.value = parser.expr();
  verify(formula, result);
  return formula;
}

}  // namespace weft
