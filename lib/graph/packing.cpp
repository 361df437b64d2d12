#include "graph/packing.h"

#include <numeric>

#include "arith/simplify.h"
#include "arith/visit.h"

namespace weft::graph {
namespace {

/// The extent of an inner axis that takes `division` apart, or null.
Expr inner_extent(const Expr& division, const Axis& axis) {
  if (division.arg(0) != axis.var || !collect(division.arg(1), Op::Var).empty() ||
      division.reads_memory())
    return {};
  const Expr& divisor = division.arg(1);
  if (!divisor.as_integer() || !axis.extent.as_integer())
    return simplify(axis.extent % divisor) == 0 ? divisor : Expr();
  const int64_t common = std::gcd(divisor.value().integer(), axis.extent.value().integer());
  return common > 1 ? Expr(common) : Expr();
}

}  // namespace

std::vector<PackedAxis> axes_used(const std::vector<Axis>& axes, const Expr& operand) {
  std::vector<PackedAxis> used;
  for (const Axis& axis : axes) {
    if (uses(operand, axis.var)) used.push_back({axis.extent, axis.var});
  }
  return used;
}

Expr padded_at(const Expr& operand, const std::vector<Axis>& axes,
               const std::vector<Expr>& positions) {
  Expr inside = boolean(true);
  for (size_t axis = 0; axis < axes.size(); ++axis)
    inside = inside & lt(positions[axis], axes[axis].extent);
  return if_else(inside, substitute(operand, zip_map(vars_of(axes), positions)),
                 constant(operand.type(), 0));
}

void split_at_divisions(Formula& formula, std::vector<Axis>& axes, std::optional<size_t> operand) {
  constexpr size_t kMostAxes = 8;
  for (size_t index = 0; index < axes.size() && axes.size() < kMostAxes;) {
    Expr inner;
    visit(operand ? formula.value.arg(*operand) : formula.value, [&](const Expr& node) {
      if (!inner && (node.is(Op::Div) || node.is(Op::Mod))) inner = inner_extent(node, axes[index]);
    });
    if (!inner) {
      ++index;
      continue;
    }
    const Axis whole = axes[index];
    const std::vector<Axis> parts =
        make_axes({simplify(whole.extent / inner), inner}, whole.var.name());
    axes[index] = parts[1];
    axes.insert(axes.begin() + static_cast<ptrdiff_t>(index), parts[0]);
    formula.value = Simplifier(concatenated(formula.all_axes(), axes))(
        substitute(formula.value, {{whole.var, parts[0].var * inner + parts[1].var}}));
  }
}

double average_stride(const Expr& load, const Axis& axis) {
  const int64_t steps = std::max<int64_t>(typical_size(axis.extent) - 1, 1);
  const Expr offset = offset_of(load);
  const Expr distance = Expr::make(Op::Abs, {substitute(offset, {{axis.var, steps}}) - offset});
  return static_cast<double>(typical_size(distance)) / static_cast<double>(steps);
}

void sort_by_stride(std::vector<Axis>& axes, const Expr& load) {
  if (std::ranges::any_of(load.args(), &Expr::reads_memory)) return;
  std::unordered_map<Expr, double> strides;
  for (const Axis& axis : axes) {
    if (!uses(load, axis.var)) return;
    strides[axis.var] = average_stride(load, axis);
  }
  std::ranges::stable_sort(axes, std::greater(),
                           [&](const Axis& axis) { return strides[axis.var]; });
}

Buffer Packer::add(std::string_view suffix, Formula formula) {
  formula.value = Simplifier(formula.all_axes())(formula.value);
  return body_.emplace_back(reader_.helper(suffix, std::move(formula))).tensor();
}

Expr Packer::pack(const std::vector<PackedAxis>& layout, const Element& element) {
  const std::vector<Axis> axes =
      make_axes(mapped(layout, [](const PackedAxis& axis) { return simplify(axis.extent); }));
  ExprMap kept;
  for (size_t axis = 0; axis < layout.size(); ++axis) {
    if (layout[axis].index.is(Op::Var)) kept[layout[axis].index] = axes[axis].var;
  }
  return add("packed", {.axes = axes, .value = substitute(element(vars_of(axes)), kept)})(
      mapped(layout, &PackedAxis::index));
}

Expr Packer::copy_in_order(const std::vector<Axis>& axes, const Expr& operand) {
  return pack(axes_used(axes, operand), [&](const auto&) { return operand; });
}

}  // namespace weft::graph
