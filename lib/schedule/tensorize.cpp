/// The primitives that turn a contraction's inner loops into tile operations.
#include "schedule/schedule.h"

namespace weft::schedule {

using namespace loop;

namespace {

Stmt tile_op(TileOp op, const std::vector<Axis>& axes, const Expr& target, const Expr& value) {
  const auto as_loop = [](const Axis& axis) { return For{axis}; };
  return {Tile{op}, nest(mapped(axes, as_loop), {{Store{target, value}}})};
}

/// An operand's element at one position of a whole tile. Where the loop is shorter than the tile
/// and the operand is not padded, the last valid position repeats.
Expr over_whole_tile(const Expr& operand, const std::vector<Axis>& loops,
                     const std::vector<Axis>& tile, Simplifier& simplify) {
  Expr element = operand;
  for (size_t axis = 0; axis < tile.size(); ++axis) {
    const Expr& position = tile[axis].var;
    // Not simplified yet, which would take a later loop of one iteration for its first position.
    const Expr widened = substitute(element, {{loops[axis].var, position}});
    const Expr whole = simplify(widened);
    const auto in_bounds = [&](const Expr& load) {
      for (size_t index = 0; index < load.args().size(); ++index) {
        const Expr& at = load.arg(index);
        const Expr& extent = load.buffer().shape()[index];
        // A tile that starts inside an axis of whole tiles also ends there.
        const bool is_whole = !uses(simplify(at - position), position) &&
                              simplify.proves(eq((at - position) % tile[axis].extent, 0) &
                                              eq(extent % tile[axis].extent, 0));
        if (uses(at, position) && !is_whole && !simplify.proves(le(0, at) & lt(at, extent))) {
          return false;
        }
      }
      return true;
    };
    const bool safe = std::ranges::all_of(collect(whole, Op::Load), in_bounds) &&
                      collect(whole, Op::CheckIndex).empty();
    element = safe ? widened
                   : substitute(element,
                                {{loops[axis].var, min(position, max(loops[axis].extent - 1, 0))}});
  }
  return simplify(element);
}

}  // namespace

void Schedule::tensorize(const Buffer& block) {
  const Step noted(*this, "tensorize", block);
  const auto refuse = [&](std::string_view reason) {
    fail("cannot tensorize %{}: {}", block.name(), reason);
  };
  const Path path = path_to(block);
  const Block source = *path.back()->as<Block>();
  if (!source.formula.tile) return refuse("it is not a contraction with a tile");
  const TileShape shape = *source.formula.tile;
  const std::vector<For> loops = loops_on(path);
  if (path.size() - own_depth(path) < 4 || loops.size() + 1 != path.size()) {
    refuse("it needs three inner loops of its own");
  }
  const size_t tile_depth = loops.size() - 3;
  const Axis rows = loops[tile_depth].axis;
  const Axis columns = loops[tile_depth + 1].axis;
  const Axis depth = loops[tile_depth + 2].axis;
  const Axis i{Expr::var("i"), shape.m};
  const Axis j{Expr::var("j"), shape.n};
  const Axis k{Expr::var("k"), shape.k};

  Simplifier simplify = simplifier_for(path);
  for (const Axis& axis : {i, j, k}) simplify.bind(axis);
  if (loops[tile_depth].reduces || loops[tile_depth + 1].reduces || !loops.back().reduces ||
      !simplify.proves(le(rows.extent, shape.m) & le(columns.extent, shape.n) &
                       eq(depth.extent, shape.k))) {
    refuse("its inner loops are not the rows, columns and reduction of one tile");
  }

  // The operands may be widened on their way to the product.
  const Expr product = source.value();
  const Expr left = without_cast(product.arg(0));
  const Expr right = without_cast(product.arg(1));
  if (uses(left, columns.var) || uses(right, rows.var)) refuse("an operand varies along both axes");

  // A tile at the edge is stored whole, into padding.
  Shape padded = block.shape();
  for (const auto& [loop, axis] : {std::pair(rows, i), std::pair(columns, j)}) {
    if (simplify.proves(eq(loop.extent, axis.extent))) continue;
    for (size_t index = 0; index < padded.size(); ++index) {
      const Expr& binding = source.bindings[index];
      if (!uses(binding, loop.var)) continue;
      if (!simplify.proves(eq((binding - loop.var) % axis.extent, 0))) refuse("its tiles overlap");
      padded[index] = simplify(ceil_div(padded[index], axis.extent) * axis.extent);
    }
  }
  const bool pads = padded != block.shape();
  if (pads && contains(kernel_.outputs, block)) refuse("an output has no room for whole tiles");

  // The sums stay in registers across the reduction loops that directly enclose the tile.
  size_t sum_depth = tile_depth;
  const auto is_own = [&](const For& loop) {
    return loop.reduces && std::ranges::any_of(source.bindings, [&](const Expr& binding) {
             return uses(binding, loop.axis.var);
           });
  };
  while (sum_depth > 0 && is_own(loops[sum_depth - 1])) --sum_depth;
  Expr first = boolean(true);
  for (size_t outer = 0; outer < sum_depth; ++outer) {
    if (!loops[outer].reduces) continue;
    if (!simplify.proves(lt(0, loops[outer].axis.extent)))
      refuse("an outer reduction may be empty");
    first = first & eq(loops[outer].axis.var, 0);
  }

  const DType type = block.type();
  const Buffer a("a", left.type(), {shape.m, shape.k});
  const Buffer b("b", right.type(), {shape.k, shape.n});
  const Buffer sums("sums", type, {shape.m, shape.n});
  const Expr sum = sums({i.var, j.var});
  const Expr x = cast(type, a({i.var, k.var}));
  const Expr y = cast(type, b({k.var, j.var}));
  const Expr target = weft::substitute(source.target(), {{rows.var, i.var}, {columns.var, j.var}});
  const Body step = {tile_op(TileOp::Load, {i, k}, a({i.var, k.var}),
                             over_whole_tile(left, {rows, depth}, {i, k}, simplify)),
                     tile_op(TileOp::Load, {k, j}, b({k.var, j.var}),
                             over_whole_tile(right, {depth, columns}, {k, j}, simplify)),
                     tile_op(TileOp::MultiplyAdd, {k, i, j}, sum,
                             is_float(type) ? Expr::make(Op::Fma, {x, y, sum}) : sum + x * y)};

  Body body = {{Allocate{a, Scope::Tile}},
               {Allocate{b, Scope::Tile}},
               {Allocate{sums, Scope::Tile}},
               {If{first}, {tile_op(TileOp::Fill, {i, j}, sum, constant(type, 0))}},
               {If{logical_not(first)}, {tile_op(TileOp::Load, {i, j}, sum, target)}}};
  if (first == boolean(true)) body.pop_back();
  if (sum_depth < tile_depth) replace(path, tile_depth, step);
  body = concatenated(std::move(body), sum_depth < tile_depth ? Body{*path[sum_depth]} : step);
  body.push_back(tile_op(TileOp::Store, {i, j}, target, sum));
  replace(path, sum_depth, std::move(body));
  if (pads)
    replace_buffer(kernel_.body, block, Buffer(block.name(), type, padded), std::identity());
}

void Schedule::store_tile_at(const Buffer& block, const Loop& loop) {
  const Step noted(*this, "store_tile_at", block, loop);
  const Path path = find([&](const Stmt& stmt) {
    return stmt.as<Tile>() && stmt.as<Tile>()->op == TileOp::Store &&
           parts_of_tile(stmt).store.target.buffer() == block;
  });
  const Path rounds = path_to(loop);
  const auto refuse = [&](std::string_view reason) {
    fail("cannot store %{} at loop {}: {}", block.name(), loop, reason);
  };
  if (path.size() < 2 || path.size() != rounds.size() || path.end()[-2] != rounds.end()[-2] ||
      readers(block) != 1)
    refuse("its tile is not stored beside that loop, for one reader");

  // The reader's first row in each round says how many rows a round has.
  auto [axes, store] = parts_of_tile(*path.back());
  const size_t axis =
      std::ranges::find_if(store.target.args(),
                           [&](const Expr& index) { return uses(index, axes[0].var); }) -
      store.target.args().begin();
  const Path reader = find([&](const Stmt& stmt) {
    return stmt.as<Block>() && !loads_of(stmt.as<Block>()->value(), block).empty();
  });
  if (!contains(reader, rounds.back())) refuse("its reader is elsewhere");
  Simplifier simplify = simplifier_for(reader);
  const std::vector<Expr> inner =
      vars_of(mapped(loops_on({reader.begin() + std::ssize(rounds), reader.end()}), &For::axis));
  const Expr top = weft::substitute(store.target.arg(axis), {{axes[0].var, 0}});
  const Expr row =
      simplify(loads_of(reader.back()->as<Block>()->value(), block).front().arg(axis) - top);
  const int64_t rows = linear_coefficient(row, loop).value_or(0).as_integer().value_or(0);
  const Interval read = simplify.relax(row - loop * rows, inner);
  if (rows < 1 || !read.min || !read.max ||
      !simplify.proves(le(0, read.min) & lt(read.max, rows) & eq(axes[0].extent % rows, 0)))
    refuse("the loop does not walk its rows");

  const ExprMap shifted = {{axes[0].var, loop * rows + axes[0].var}};
  axes[0].extent = rows;
  Body& body = rounds.back()->body;
  body.insert(body.begin(), tile_op(TileOp::Store, axes, weft::substitute(store.target, shifted),
                                    weft::substitute(store.value, shifted)));
  replace(path, path.size() - 1, {});
  const Path place = path_to_allocation(block);
  const Stmt allocation = *place.back();
  replace(place, place.size() - 1, {});
  path_to(loop).back()->body.insert(path_to(loop).back()->body.begin(), allocation);
}

}  // namespace weft::schedule
