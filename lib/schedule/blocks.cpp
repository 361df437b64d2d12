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

/// The axis of `consumer` that walks the given axis of `producer` element for element.
size_t matching_axis(const Block& consumer, const Buffer& producer, size_t axis) {
  const std::vector<Expr> loads = loads_of(consumer.formula.value, producer);
  const Axis wanted{loads.front().arg(axis), producer.shape()[axis]};
  const size_t match = index_of(consumer.formula.axes, wanted);
  if (match == consumer.formula.axes.size() ||
      std::ranges::any_of(loads, [&](const Expr& load) { return load.arg(axis) != wanted.var; })) {
    fail("%{} needs more of axis {} of %{} than one iteration makes", consumer.buffer.name(), axis,
         producer.name());
  }
  return match;
}

/// Where the piece that `binding` covers begins, for fixed values of the first `depth` loops.
Expr start_of_piece(const Expr& binding, const std::vector<For>& loops, size_t depth) {
  ExprMap zeros;
  for (size_t inner = depth; inner < loops.size(); ++inner) zeros[loops[inner].axis.var] = 0;
  return Simplifier(mapped(loops, &For::axis))(weft::substitute(binding, zeros));
}

}  // namespace

void Schedule::compute_at(const Buffer& consumer, const Loop& loop) {
  const Body original = kernel_.body;
  try {
    // The consumer may move to before the place where its buffer is declared.
    std::ranges::stable_partition(kernel_.body,
                                  [](const Stmt& stmt) { return stmt.as<Allocate>() != nullptr; });
    Block block = *path_to(consumer).back()->as<Block>();
    const std::vector<For> outer = loops_on(path_to(loop));
    if (contains(loops(consumer), loop) && own_depth(path_to(consumer)) < path_to(loop).size()) {
      fail("the loop is its own");
    }
    if (std::ranges::any_of(outer, &For::reduces)) fail("the sums there are not complete");
    if (outer.back().kind == LoopKind::Vectorized) fail("the loop is vectorized");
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
    for (size_t axis : partitioned_axes(source, outer)) {
      inherited[matching_axis(block, *producer, axis)] = source.bindings[axis];
    }
    std::vector<For> own;
    ExprMap copies;
    for (size_t axis = 0; axis < axes.size(); ++axis) {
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
    splice(path_to(loop).back()->body, nest(own, {{block}}));
    for (const Buffer& reader : all) {
      if (reader == consumer || !loads_of(formula(reader).value, consumer).empty())
        check_reads(reader);
    }
    sink_allocations(loop);
    verify(kernel_);
  } catch (const Error& error) {
    kernel_.body = original;
    fail("cannot compute %{} at loop {}: {}", consumer.name(), loop, error.what());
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
      const Expr& own = block.bindings[matching_axis(block, producer, axis)];
      if (start_of_piece(own, loops_on(path), shared.size()) !=
          start_of_piece(source.bindings[axis], loops_on(producer_path), shared.size())) {
        fail("%{} and %{} are divided differently", consumer.name(), producer.name());
      }
    }
  }
}

void Schedule::sink_allocations(const Loop& loop) {
  std::vector<Allocate> allocations;
  walk(kernel_.body, [&](const Stmt& stmt) {
    if (const auto* allocate = stmt.as<Allocate>()) allocations.push_back(*allocate);
  });
  for (const Allocate& allocation : allocations) {
    const Path target = path_to(loop);
    const Path place = find([&](const Stmt& stmt) { return stmt == Stmt{allocation}; });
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
