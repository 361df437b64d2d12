/// The primitives that change what a block holds: padding, staging and inlining.
#include <numeric>

#include "schedule/schedule.h"

namespace weft::schedule {

using namespace loop;
namespace {

/// What a copy of an operand needs, and how its reader indexes it.
struct Copy {
  Formula map;
  std::vector<Expr> indices;
};

/// The copy has those of `axes` that the operand uses. One that it only uses clamped or divided is
/// shorter.
Copy copy_of(Expr operand, const std::vector<Axis>& axes) {
  Copy copy;
  for (const Axis& axis : axes) {
    if (!uses(operand, axis.var)) continue;
    Axis own{Expr::var(fmt::format("i{}", copy.indices.size())), axis.extent};
    Expr index = axis.var;
    for (const Expr& part : concatenated(collect(operand, Op::Min), collect(operand, Op::Div))) {
      if (part.arg(0) != axis.var || part.arg(1).as_integer().value_or(0) < 1 ||
          uses(weft::substitute(operand, {{part, own.var}}), axis.var))
        continue;
      index = part;
      own.extent = simplify(weft::substitute(part, {{axis.var, axis.extent - 1}}) + 1);
    }
    operand = weft::substitute(operand, {{index, own.var}});
    copy.map.axes.push_back(own);
    copy.indices.push_back(index);
  }
  copy.map.value = operand;
  return copy;
}

}  // namespace

Buffer Schedule::pad(const Buffer& block, const std::vector<int64_t>& multiples) {
  const Step step(*this, "pad", block, multiples);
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
  const auto guarded = [&](const Expr& widened) {
    const Expr& value = padded.is_contraction() ? without_cast(widened) : widened;
    Expr inside = boolean(true);
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      if (axis >= rank || uses(value, axes[axis].var))
        inside = inside & lt(axes[axis].var, axes[axis].extent);
    }
    return cast(widened.type(),
                if_else(simplify(inside), value, identity_of(padded.combiner, value.type())));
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

Buffer Schedule::cache_read(const Buffer& block, size_t operand, Scope scope) {
  const Step step(*this, "cache_read", block, operand, scope);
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
  const Copy copy = copy_of(element, reader.all_axes());
  Buffer cache(fmt::format("{}.operand{}", block.name(), operand), element.type(),
               extents_of(copy.map.axes));
  Body body = {{Allocate{cache, scope}}};
  splice(body, nest_block(cache, copy.map));
  std::vector<Expr> sides = operands;
  sides[operand] = cache(copy.indices);
  reader.value = reader.is_contraction()
                     ? reader.value.with_args(sides)
                     : weft::substitute(reader.value, {{element, sides[operand]}});
  body.push_back(*path.front());
  replace(path, 0, std::move(body));
  return cache;
}

Buffer Schedule::stage_tiles(const Buffer& block, size_t operand, const Loop& loop) {
  const Step step(*this, "stage_tiles", block, operand, loop);
  Formula& reader = path_to(block).back()->as<Block>()->formula;
  if (!reader.tile || operand > 1 || !contains(loops(block), loop))
    fail("cannot stage operand {} of %{}: it is no operand of a tiled contraction within loop {}",
         operand, block.name(), loop);
  // The tile's own axes go last: rows by depth, or depth by columns.
  const Axis side = operand == 0 ? reader.axes[reader.row_axis()] : reader.axes.back();
  const int64_t multiple = operand == 0 ? reader.tile->m : reader.tile->n;
  std::vector<Axis> axes = reader.all_axes();
  std::erase(axes, side);
  axes.insert(axes.end() - (operand == 0 ? 1 : 0),
              {side.var, simplify(ceil_div(side.extent, multiple) * multiple)});

  std::vector<Expr> sides = reader.value.args();
  const Expr narrow = without_cast(sides[operand]);
  const Expr element =
      operand == 0 || (is_float(narrow.type()) && size_of(narrow.type()) == 2) ? narrow : sides[1];
  Copy copy =
      copy_of(if_else(lt(side.var, side.extent), element, constant(element.type(), 0)), axes);
  copy.map.value = Simplifier(copy.map.axes)(copy.map.value);
  Buffer tiles(fmt::format("{}.tiles{}", block.name(), operand), element.type(),
               extents_of(copy.map.axes));
  sides[operand] = cast(sides[operand].type(), tiles(copy.indices));
  reader.value = reader.value.with_args(sides);
  kernel_.body = concatenated(concatenated(Body{{Allocate{tiles}}}, nest_block(tiles, copy.map)),
                              kernel_.body);
  in_context("cannot stage an operand of %" + block.name(), [&] {
    move_producer(tiles, loop);
    sink_allocations(loop);
    verify(kernel_);
  });
  return tiles;
}

Buffer Schedule::transform_layout(const Buffer& block, const std::vector<size_t>& order) {
  const Step step(*this, "transform_layout", block, order);
  Block& writer = *path_to(block).back()->as<Block>();
  std::vector<size_t> axes(block.rank());
  std::iota(axes.begin(), axes.end(), 0);
  if (!std::ranges::is_permutation(order, axes))
    fail("cannot transform %{}: {} is no order of its axes", block.name(), order);
  if (contains(kernel_.outputs, block)) fail("cannot transform %{}: it is an output", block.name());
  if (writer.formula.tile)
    fail("cannot transform %{}: its tile depends on its layout", block.name());
  const auto permuted = [&](const auto& items) {
    return mapped(order, [&](size_t axis) { return items[axis]; });
  };
  writer.buffer = Buffer(block.name(), block.type(), permuted(block.shape()));
  writer.formula.axes = permuted(writer.formula.axes);
  std::ranges::copy(permuted(writer.bindings), writer.bindings.begin());
  replace_buffer(kernel_.body, block, writer.buffer, permuted);
  return writer.buffer;
}

void Schedule::compute_inline(const Buffer& block) {
  const Step step(*this, "compute_inline", block);
  const Formula map = formula(block);
  if (!map.is_map()) fail("cannot inline %{}: it is a reduction", block.name());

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
  in_context("cannot inline %" + block.name(), [&] {
    for (const Buffer& reader : blocks()) check_reads(reader);
    verify(kernel_);
  });
}

void Schedule::set_scope(const Buffer& buffer, Scope scope) {
  const Step step(*this, "set_scope", buffer, scope);
  Scope& own = path_to_allocation(buffer).back()->as<Allocate>()->scope;
  if (own == Scope::Tile || scope == Scope::Tile)
    fail("cannot set the scope of %{}: tiles come from tensorize", buffer.name());
  own = scope;
  in_context("cannot set the scope of %" + buffer.name(), [&] { verify(kernel_); });
}

}  // namespace weft::schedule
