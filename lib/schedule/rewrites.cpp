/// The primitives that change what a block holds: padding, staging and inlining.
#include "schedule/schedule.h"

namespace weft::schedule {

using namespace loop;

Buffer Schedule::pad(const Buffer& block, const std::vector<int64_t>& multiples) {
  const Path path = path_to_unscheduled(block, "pad");
  Formula padded = formula(block);
  const std::vector<Axis> axes = padded.all_axes();
  if (multiples.size() != axes.size() ||
      std::ranges::any_of(multiples, [](int64_t multiple) { return multiple < 1; })) {
    fail("cannot pad %{}: it needs a positive multiple for each of its {} axes", block.name(),
         axes.size());
  }
  if (contains(kernel_.outputs, block)) fail("cannot pad %{}: it is an output", block.name());
  const size_t rank = block.rank();
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    Expr& extent = (axis < rank ? padded.axes[axis] : padded.reduce_axes[axis - rank]).extent;
    extent = simplify(ceil_div(extent, multiples[axis]) * multiples[axis]);
  }

  Simplifier simplify(padded.all_axes());
  const auto guarded = [&](const Expr& value) {
    Expr inside = boolean(true);
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      if (axis >= rank || uses(value, axes[axis].var))
        inside = inside & lt(axes[axis].var, axes[axis].extent);
    }
    return if_else(simplify(inside), value, identity_of(padded.combiner, value.type()));
  };
  // Both operands of a product become zero, since either could hold an infinity.
  padded.value = padded.is_contraction()
                     ? guarded(padded.value.arg(0)) * guarded(padded.value.arg(1))
                     : guarded(padded.value);
  if (padded.is_contraction() && !padded.value.is(Op::Mul)) padded.kind = Formula::Kind::Reduce;
  Buffer larger(block.name(), block.type(), extents_of(padded.axes));
  replace(path, 0, nest_block(larger, padded));
  replace_buffer(kernel_.body, block, larger, std::identity());
  return larger;
}

Buffer Schedule::cache_read(const Buffer& block, size_t operand,
                            const std::vector<size_t>& axis_order, Scope scope) {
  const Path path = path_to_unscheduled(block, "cache_read");
  Formula& reader = path.back()->as<Block>()->formula;
  const std::vector<Expr> operands =
      reader.is_contraction() ? reader.value.args() : collect(reader.value, Op::Load);
  if (operand >= operands.size())
    fail("cannot cache operand {} of %{}: it has {}", operand, block.name(), operands.size());
  if (!reader.is_contraction() && !collect(reader.value, Op::If).empty()) {
    fail("cannot cache an operand of %{}: a guard may be what keeps it in bounds", block.name());
  }
  const Expr& element = operands[operand];
  const std::vector<Axis> all = reader.all_axes();
  std::vector<Axis> used;
  for (size_t axis : axis_order) {
    if (axis < all.size() && uses(element, all[axis].var)) append_unique(used, all[axis]);
  }
  if (used.size() != collect(element, Op::Var).size())
    fail("cannot cache an operand of %{}: the order lacks one of its axes", block.name());

  const std::vector<Axis> axes = make_axes(extents_of(used));
  Buffer cache(fmt::format("{}.operand{}", block.name(), operand), element.type(),
               extents_of(used));
  Body body = {{Allocate{cache, scope}}};
  splice(body, nest_block(cache, {.axes = axes,
                                  .value = weft::substitute(
                                      element, zip_map(vars_of(used), vars_of(axes)))}));
  std::vector<Expr> sides = operands;
  sides[operand] = cache(vars_of(used));
  reader.value = reader.is_contraction()
                     ? reader.value.with_args(sides)
                     : weft::substitute(reader.value, {{element, sides[operand]}});
  body.push_back(*path.front());
  replace(path, 0, std::move(body));
  return cache;
}

void Schedule::compute_inline(const Buffer& block) {
  const Formula map = formula(block);
  if (!map.is_map()) fail("cannot inline %{}: it is a reduction", block.name());
  const Body original = kernel_.body;
  walk(kernel_.body, [&](Stmt& stmt) {
    if (auto* reader = stmt.as<Block>()) {
      reader->formula.value = replace_loads(reader->formula.value, block,
                                            [&](const auto& indices) { return map.at(indices); });
    }
  });
  if (!contains(kernel_.outputs, block)) {
    const Path path = path_to(block);
    replace(path, own_depth(path), {});
    const Path allocation = path_to_allocation(block);
    replace(allocation, allocation.size() - 1, {});
  }
  try {
    for (const Buffer& reader : blocks()) check_reads(reader);
    verify(kernel_);
  } catch (const Error& error) {
    kernel_.body = original;
    fail("cannot inline %{}: {}", block.name(), error.what());
  }
}

void Schedule::set_scope(const Buffer& buffer, Scope scope) {
  path_to_allocation(buffer).back()->as<Allocate>()->scope = scope;
}

}  // namespace weft::schedule
