/// The primitives that move blocks and add new ones.
#include "schedule/schedule.h"

namespace weft::schedule {

using namespace loop;

namespace {

int64_t count_uses(const Body& body, const Buffer& buffer) {
  int64_t count = 0;
  walk(body, [&](const Stmt& stmt) {
    if (const auto* block = stmt.as<Block>(); block && block->buffer == buffer) ++count;
    for (const Expr& expr : exprs_of(stmt)) count += std::ssize(loads_of(expr, buffer));
  });
  return count;
}

/// The axes of `producer` along which the given loops hand out its elements in pieces.
std::vector<size_t> partitioned_axes(const Block& producer, const std::vector<For>& loops) {
  std::vector<size_t> axes;
  for (size_t axis = 0; axis < producer.buffer.rank(); ++axis) {
    const auto divides = [&](const For& loop) {
      return loop.axis.extent != 1 && uses(producer.bindings[axis], loop.axis.var);
    };
    if (producer.buffer.shape()[axis] != 1 && std::ranges::any_of(loops, divides))
      axes.push_back(axis);
  }
  return axes;
}

/// Whether `longer` is at least `extent`. Padding to a multiple may be simplified past any proof,
/// so that is recognised by doing it again.
bool covers(const Expr& longer, const Expr& extent) {
  constexpr int64_t kLargestTile = 512;
  if (Simplifier().proves(le(extent, longer))) return true;
  for (int64_t multiple = 2; multiple <= kLargestTile && !extent.as_integer(); ++multiple) {
    if (simplify(longer % multiple) == 0 &&
        simplify(ceil_div(extent, multiple) * multiple) == longer)
      return true;
  }
  return false;
}

/// The axis of `consumer` that walks the given axis of `producer` element for element, if one does.
/// The producer may be padded. The consumer may be so only if it `is_placed` already.
std::optional<size_t> find_matching_axis(const Block& consumer, const Buffer& producer, size_t axis,
                                         bool is_placed = false) {
  const std::vector<Expr> loads = loads_of(consumer.formula.value, producer);
  const size_t match = index_of(vars_of(consumer.formula.axes), loads.front().arg(axis));
  const auto differs = [&](const Expr& load) { return load.arg(axis) != loads.front().arg(axis); };
  if (match == consumer.formula.axes.size() || std::ranges::any_of(loads, differs))
    return std::nullopt;
  return is_placed || covers(producer.shape()[axis], consumer.formula.axes[match].extent)
             ? std::optional(match)
             : std::nullopt;
}

size_t matching_axis(const Block& consumer, const Buffer& producer, size_t axis,
                     bool is_placed = false) {
  if (const auto match = find_matching_axis(consumer, producer, axis, is_placed)) return *match;
  fail("%{} needs more of axis {} of %{} than one iteration makes", consumer.buffer.name(), axis,
       producer.name());
}

/// A block within `loops`, behind a guard if they may reach outside its buffer.
Body guarded_nest(const Block& block, const std::vector<For>& loops, const Expr& inside) {
  return nest(loops, inside == boolean(true) ? Body{{block}} : Body{{If{inside}, {{block}}}});
}

/// Where the piece that `binding` covers begins, for fixed values of the first `depth` loops.
Expr start_of_piece(const Expr& binding, const std::vector<For>& loops, size_t depth) {
  ExprMap zeros;
  for (size_t inner = depth; inner < loops.size(); ++inner) zeros[loops[inner].axis.var] = 0;
  return Simplifier(mapped(loops, &For::axis))(weft::substitute(binding, zeros));
}

/// Binds the axes of `consumer` that count through one axis of `producer`, if the outer loops hand
/// that out in pieces of just its last digit's length. Says whether they do.
bool bind_digits(Block& consumer, const Block& producer, size_t axis, const std::vector<For>& loops,
                 size_t depth) {
  const std::vector<Expr> loads = loads_of(consumer.formula.value, producer.buffer);
  std::vector<Axis> digits = consumer.formula.digits_of(loads.front().arg(axis));
  if (loads.size() != 1 || digits.empty() || !digits.back().extent.as_integer()) return false;
  const Expr length = digits.back().extent;
  const Expr start = start_of_piece(producer.bindings[axis], loops, depth);
  Simplifier simplify(mapped(loops, &For::axis));
  if (!simplify.proves(eq(start % length, 0) & lt(producer.bindings[axis] - start, length) &
                       eq(product(extents_of(digits)),
                          ceil_div(producer.buffer.shape()[axis], length) * length)))
    return false;
  digits.pop_back();
  const std::vector<Expr> values = unflatten_index(start / length, extents_of(digits));
  for (size_t digit = 0; digit < digits.size(); ++digit)
    consumer.bindings[index_of(consumer.formula.axes, digits[digit])] = simplify(values[digit]);
  return true;
}

}  // namespace

void Schedule::compute_at(const Buffer& block, const Loop& loop) {
  const Step step(*this, "compute_at", block, loop);
  in_context(fmt::format("cannot compute %{} at loop {}", block.name(), loop), [&] {
    // The block may move to before the place where its buffer is declared.
    std::ranges::stable_partition(kernel_.body,
                                  [](const Stmt& stmt) { return stmt.as<Allocate>() != nullptr; });
    if (contains(loops(block), loop) && own_depth(path_to(block)) < path_to(loop).size())
      fail("the loop is its own");
    if (path_to(loop).back()->as<For>()->kind == LoopKind::Vectorized)
      fail("the loop is vectorized");
    const bool has_readers_there =
        count_uses(path_to(loop).back()->body, block) > (contains(loops(block), loop) ? 1 : 0);
    has_readers_there ? move_producer(block, loop) : move_consumer(block, loop);
    sink_allocations(loop);
    verify(kernel_);
  });
}

void Schedule::move_producer(const Buffer& producer, const Loop& loop) {
  if (contains(kernel_.outputs, producer)) fail("it is an output, which must be computed whole");
  const Path old_path = path_to(producer);
  Block block = *old_path.back()->as<Block>();
  replace(old_path, own_depth(old_path), {});
  const Path path = path_to(loop);
  Body& body = path.back()->body;
  if (count_uses(body, producer) != count_uses(kernel_.body, producer))
    fail("it has readers outside the loop");

  Simplifier simplify = simplifier_for(path);
  const size_t depth = loops_on(path).size();
  std::vector<std::vector<Interval>> touched(producer.rank());
  for (const Buffer& reader : blocks()) {
    const Path reader_path = path_to(reader);
    const std::vector<Axis> around = mapped(loops_on(reader_path), &For::axis);
    for (const Expr& load : loads_of(reader_path.back()->as<Block>()->value(), producer)) {
      for (const Axis& axis : around) simplify.bind(axis);
      const std::vector<Expr> inner =
          vars_of({around.begin() + static_cast<ptrdiff_t>(depth), around.end()});
      for (size_t axis = 0; axis < producer.rank(); ++axis)
        touched[axis].push_back(simplify.relax(load.arg(axis), inner));
    }
  }

  std::vector<For> own;
  Expr inside = boolean(true);
  for (const Axis& axis : block.formula.all_axes()) {
    const bool reduces = own.size() >= producer.rank();
    const auto piece = reduces ? std::nullopt : simplify.cover(touched[own.size()], axis.extent);
    own.push_back({.axis = {Expr::var(axis.var.name()), piece ? piece->extent : axis.extent},
                   .reduces = reduces});
    simplify.bind(own.back().axis);
    const Expr position = (piece ? piece->origin : 0) + own.back().axis.var;
    block.bindings[own.size() - 1] = position;
    inside = inside & simplify(le(0, position) & lt(position, axis.extent));
  }
  const auto reader = std::ranges::find_if(
      body, [&](const Stmt& stmt) { return count_uses({stmt}, producer) > 0; });
  body.insert(reader, guarded_nest(block, own, inside).front());
  check_reads(producer);
}

void Schedule::move_consumer(const Buffer& consumer, const Loop& loop) {
  Block block = *path_to(consumer).back()->as<Block>();
  const std::vector<For> outer = loops_on(path_to(loop));
  if (std::ranges::any_of(outer, &For::reduces)) fail("the sums there are not complete");
  const std::vector<Buffer> all = blocks();
  const std::vector<Buffer> operands = buffers_read(block.formula.value);
  const auto producer = std::ranges::find_if(operands, [&](const Buffer& operand) {
    return contains(all, operand) && contains(loops(operand), loop);
  });
  if (producer == operands.end()) fail("the loop makes nothing that it reads");

  // Along the axes that the outer loops divide, the consumer copies the producer's inner loops.
  const Path producer_path = path_to(*producer);
  const Block& source = *producer_path.back()->as<Block>();
  std::vector<For> inner = loops_on(producer_path);
  inner.erase(inner.begin(), inner.begin() + std::ssize(outer));
  const std::vector<Axis> axes = block.formula.all_axes();
  std::vector<Expr> inherited(axes.size());
  const std::vector<size_t> partitioned = partitioned_axes(source, outer);
  std::vector<size_t> padded;
  std::ranges::fill(block.bindings, Expr());
  for (size_t axis = 0; axis < producer->rank(); ++axis) {
    if (contains(partitioned, axis) && !find_matching_axis(block, *producer, axis) &&
        bind_digits(block, source, axis, loops_on(producer_path), outer.size()))
      continue;
    const auto match = contains(partitioned, axis) ? matching_axis(block, *producer, axis)
                                                   : find_matching_axis(block, *producer, axis);
    if (!match || !uses_any(source.bindings[axis], vars_of(mapped(outer, &For::axis)))) continue;
    inherited[*match] = source.bindings[axis];
    if (axes[*match].extent != producer->shape()[axis] ||
        producer_path[producer_path.size() - 2]->as<If>())
      padded.push_back(*match);
  }
  std::vector<For> own;
  ExprMap copies;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (block.bindings[axis]) continue;
    if (!inherited[axis]) {
      block.bindings[axis] = Expr::var(axes[axis].var.name());
      own.push_back({.axis = {block.bindings[axis], axes[axis].extent},
                     .reduces = axis >= block.formula.axes.size()});
      continue;
    }
    for (const For& candidate : inner) {
      const Expr& var = candidate.axis.var;
      if (!uses(inherited[axis], var)) continue;
      if (copies.contains(var) || !linear_coefficient(inherited[axis], var)) {
        fail("loop {} is fused, so an iteration makes no box of %{}", var, producer->name());
      }
      own.push_back({{Expr::var(var.name()), weft::substitute(candidate.axis.extent, copies)}});
      copies[var] = own.back().axis.var;
    }
    block.bindings[axis] = weft::substitute(inherited[axis], copies);
  }

  const Path old_path = path_to(consumer);
  replace(old_path, own_depth(old_path), {});
  Expr inside = boolean(true);
  for (size_t axis : padded)
    inside = inside & le(0, block.bindings[axis]) & lt(block.bindings[axis], axes[axis].extent);
  splice(path_to(loop).back()->body, guarded_nest(block, own, inside));
  for (const Buffer& reader : all) {
    if (reader == consumer || !loads_of(formula(reader).value, consumer).empty())
      check_reads(reader);
  }
}

/// Checks that whatever `consumer` reads from other blocks has been made by then.
void Schedule::check_reads(const Buffer& consumer) const {
  const std::vector<Buffer> order = blocks();
  const Path path = path_to(consumer);
  const Block& block = *path.back()->as<Block>();
  for (const Buffer& producer : buffers_read(block.formula.value)) {
    if (!contains(order, producer)) continue;
    if (index_of(order, producer) > index_of(order, consumer)) {
      fail("%{} would read %{} before it is made", consumer.name(), producer.name());
    }
    const Path producer_path = path_to(producer);
    const Block& source = *producer_path.back()->as<Block>();
    const std::vector<For> shared =
        loops_on({path.begin(), std::ranges::mismatch(path, producer_path).in1});
    for (size_t axis : partitioned_axes(source, shared)) {
      const std::vector<Expr> loads = loads_of(block.formula.value, producer);
      const bool counts =
          loads.size() == 1 && block.formula.digits_of(loads[0].arg(axis)).size() > 1;
      const Expr own =
          counts ? weft::substitute(loads[0].arg(axis),
                                    zip_map(vars_of(block.formula.all_axes()), block.bindings))
                 : block.bindings[matching_axis(block, producer, axis, true)];
      if (start_of_piece(own, loops_on(path), shared.size()) !=
          start_of_piece(source.bindings[axis], loops_on(producer_path), shared.size())) {
        fail("%{} and %{} are divided differently", consumer.name(), producer.name());
      }
    }
  }
}

void Schedule::sink_allocations(const Loop& loop) {
  for (const Allocate& allocation : allocations_of(kernel_.body)) {
    const Path target = path_to(loop);
    const Path place = path_to_allocation(allocation.buffer);
    if (contains(place, target.back())) continue;
    if (count_uses(target.back()->body, allocation.buffer) !=
        count_uses(kernel_.body, allocation.buffer)) {
      continue;
    }
    replace(place, place.size() - 1, {});
    Body& body = path_to(loop).back()->body;
    body.insert(body.begin(), {allocation});
  }
}

Schedule::Path Schedule::path_to_unscheduled(const Buffer& block,
                                             std::string_view primitive) const {
  Path path = path_to(block);
  if (own_depth(path) != 0) {
    fail("cannot {} %{}: it shares a loop with another block", primitive, block.name());
  }
  return path;
}

Buffer Schedule::cache_write(const Buffer& block) {
  const Step step(*this, "cache_write", block);
  const Path path = path_to_unscheduled(block, "cache_write");
  const Buffer cache(block.name() + ".cache", block.type(), block.shape());
  const std::vector<Axis> axes = make_axes(block.shape());
  Body body = {{Allocate{cache}}};
  splice(body, nest_block(cache, formula(block)));
  splice(body, nest_block(block, {.axes = axes, .value = cache(vars_of(axes))}));
  replace(path, 0, std::move(body));
  return cache;
}

Buffer Schedule::rfactor(const Buffer& block, int64_t lanes) {
  const Step noted(*this, "rfactor", block, lanes);
  const Path path = path_to_unscheduled(block, "rfactor");
  Formula whole = formula(block);
  if (whole.reduce_axes.empty() || lanes < 1)
    fail("cannot rfactor %{}: it is no reduction", block.name());
  const Axis old = whole.reduce_axes.back();
  const Axis lane{Expr::var("lane"), lanes};
  const Axis step{Expr::var(old.var.name()), simplify(ceil_div(old.extent, lanes))};
  const Expr index = step.var * lanes + lane.var;

  Formula partial = whole;
  partial.kind = whole.kind = Formula::Kind::Reduce;
  partial.tile = whole.tile = std::nullopt;
  partial.axes.push_back(lane);
  partial.reduce_axes.back() = step;
  partial.value = Simplifier(partial.all_axes())(
      if_else(lt(index, old.extent), weft::substitute(whole.value, {{old.var, index}}),
              identity_of(whole.combiner, block.type())));
  const Buffer partials(block.name() + ".partial", block.type(), extents_of(partial.axes));
  whole.reduce_axes = {lane};
  whole.value = partials(vars_of(partial.axes));

  Body body = {{Allocate{partials}}};
  splice(body, nest_block(partials, partial));
  splice(body, nest_block(block, whole));
  replace(path, 0, std::move(body));
  return partials;
}

}  // namespace weft::schedule
