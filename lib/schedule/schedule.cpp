/// Finding blocks and loops, and the primitives that touch loops alone.
#include "schedule/schedule.h"

namespace weft::schedule {

using namespace loop;

namespace {

bool search(Body& body, const std::function<bool(const Stmt&)>& wanted, std::vector<Stmt*>& path) {
  for (Stmt& stmt : body) {
    path.push_back(&stmt);
    if (wanted(stmt) || search(stmt.body, wanted, path)) return true;
    path.pop_back();
  }
  return false;
}

/// Blocks and tiles say which iterations are independent. Bare stores do not.
void require_blocks(const Stmt& stmt, std::string_view primitive, const Loop& loop) {
  if (stmt.as<Store>() != nullptr) {
    fail("cannot {} loop {}: it holds a store whose order may matter", primitive, loop);
  }
  if (stmt.as<Tile>() != nullptr) return;
  for (const Stmt& child : stmt.body) require_blocks(child, primitive, loop);
}

bool is_multiple(const Expr& extent, int64_t factor, Simplifier& simplify) {
  if (!extent.is(Op::Min)) return simplify(extent % factor) == 0;
  return is_multiple(extent.arg(0), factor, simplify) &&
         is_multiple(extent.arg(1), factor, simplify);
}

For& loop_at(Stmt* stmt) { return std::get<For>(stmt->node); }

}  // namespace

Schedule::Path Schedule::find(const std::function<bool(const Stmt&)>& wanted) const {
  Path path;
  search(kernel_.body, wanted, path);
  return path;
}

Schedule::Path Schedule::path_to(const Buffer& block) const {
  Path path =
      find([&](const Stmt& stmt) { return stmt.as<Block>() && stmt.as<Block>()->buffer == block; });
  if (path.empty()) fail("no block writes %{}", block.name());
  return path;
}

Schedule::Path Schedule::path_to(const Loop& loop) const {
  Path path =
      find([&](const Stmt& stmt) { return stmt.as<For>() && stmt.as<For>()->axis.var == loop; });
  if (path.empty()) fail("the kernel has no loop {}", loop);
  return path;
}

Schedule::Path Schedule::path_to_allocation(const Buffer& buffer) const {
  Path path = find([&](const Stmt& stmt) {
    return stmt.as<Allocate>() && stmt.as<Allocate>()->buffer == buffer;
  });
  if (path.empty()) fail("cannot use %{} as scratch: it is a parameter", buffer.name());
  return path;
}

std::vector<For> Schedule::loops_on(const Path& path) {
  std::vector<For> loops;
  for (const Stmt* stmt : path) {
    if (const auto* loop = stmt->as<For>()) loops.push_back(*loop);
  }
  return loops;
}

Simplifier Schedule::simplifier_for(const Path& path) {
  return Simplifier(mapped(loops_on(path), &For::axis));
}

void Schedule::replace(const Path& path, size_t depth, Body replacement) {
  Body& siblings = depth == 0 ? kernel_.body : path[depth - 1]->body;
  const auto place = siblings.erase(siblings.begin() + (path[depth] - siblings.data()));
  siblings.insert(place, std::move_iterator(replacement.begin()),
                  std::move_iterator(replacement.end()));
}

size_t Schedule::own_depth(const Path& path) {
  size_t depth = path.size() - 1;
  while (depth > 0 && path[depth - 1]->body.size() == 1) --depth;
  return depth;
}

bool Schedule::is_fresh() const {
  bool fresh = !blocks().empty();
  walk(kernel_.body, [&](const Stmt& stmt) {
    const auto* loop = stmt.as<For>();
    const auto* block = stmt.as<Block>();
    fresh = fresh && (stmt.as<Allocate>() ||
                      (loop && loop->kind == LoopKind::Serial && stmt.body.size() == 1) ||
                      (block && block->bindings == loops(block->buffer)));
  });
  return fresh;
}

std::vector<Buffer> Schedule::blocks() const {
  std::vector<Buffer> result;
  walk(kernel_.body, [&](const Stmt& stmt) {
    if (const auto* block = stmt.as<Block>()) result.push_back(block->buffer);
  });
  return result;
}

Formula Schedule::formula(const Buffer& block) const {
  return path_to(block).back()->as<Block>()->formula;
}

std::vector<Loop> Schedule::loops(const Buffer& block) const {
  return vars_of(mapped(loops_on(path_to(block)), &For::axis));
}

Loop Schedule::loop_of(const Buffer& block, size_t axis) const {
  const Expr binding = path_to(block).back()->as<Block>()->bindings.at(axis);
  const std::vector<Loop> around = loops(block);
  for (size_t depth = around.size(); depth-- > 0;) {
    if (uses(binding, around[depth])) return around[depth];
  }
  fail("no loop moves axis {} of %{}", axis, block.name());
}

Expr Schedule::extent(const Loop& loop) const { return loop_at(path_to(loop).back()).axis.extent; }

int64_t Schedule::readers(const Buffer& buffer) const {
  return std::ranges::count_if(blocks(), [&](const Buffer& block) {
    return !loads_of(formula(block).value, buffer).empty();
  });
}

int64_t Schedule::most_iterations(const Loop& loop) const {
  return simplifier_for(path_to(loop)).range_of(extent(loop)).max;
}

bool Schedule::is_short(const Loop& loop) const {
  return most_iterations(loop) <= kMaxUnrolledExtent;
}

int64_t Schedule::size(const Loop& loop) const {
  return is_short(loop) ? std::max<int64_t>(most_iterations(loop), 1) : typical_size(extent(loop));
}

SplitLoops Schedule::split(const Loop& loop, int64_t factor) {
  const Step step(*this, "split", loop, factor);
  const Path path = path_to(loop);
  Stmt& stmt = *path.back();
  For outer = loop_at(&stmt);
  if (factor < 1) fail("cannot split loop {} by {}: the factor must be positive", loop, factor);
  if (outer.kind != LoopKind::Serial) fail("cannot split loop {}: it is not serial", loop);

  Simplifier simplify = simplifier_for(path);
  const Expr whole = outer.axis.extent;
  outer.axis = {Expr::var(loop.name() + ".o"), simplify(ceil_div(whole, factor))};
  simplify.bind(outer.axis);
  For inner = outer;
  inner.axis = {Expr::var(loop.name() + ".i"),
                is_multiple(whole, factor, simplify)
                    ? factor
                    : simplify(min(whole - outer.axis.var * factor, factor))};
  substitute(stmt.body, {{loop, outer.axis.var * factor + inner.axis.var}});
  stmt = {outer, nest({inner}, std::move(stmt.body))};
  return {outer.axis.var, inner.axis.var};
}

Loop Schedule::fuse(const std::vector<Loop>& loops) {
  if (loops.size() == 1) return loops.front();
  const Step step(*this, "fuse", loops);
  if (loops.empty()) fail("cannot fuse no loops");
  Stmt& outermost = *path_to(loops.at(0)).back();
  const bool reduces = loop_at(&outermost).reduces;
  Stmt* stmt = &outermost;
  Shape extents;
  for (const Loop& loop : loops) {
    if (!extents.empty()) stmt = stmt->body.size() == 1 ? &stmt->body.front() : nullptr;
    const For* node = stmt != nullptr ? stmt->as<For>() : nullptr;
    if (node == nullptr || node->axis.var != loop) {
      fail("cannot fuse loop {}: it is not all that the loop before it holds", loop);
    }
    if (node->kind != LoopKind::Serial) fail("cannot fuse loop {}: it is not serial", loop);
    if (node->reduces != reduces) fail("cannot fuse loop {}: only some of the loops reduce", loop);
    if (uses_any(node->axis.extent, loops)) fail("cannot fuse loop {}: its extent varies", loop);
    extents.push_back(node->axis.extent);
  }
  const Loop fused = Expr::var(loops.front().name() + ".f");
  Body body = std::move(stmt->body);
  substitute(body, zip_map(loops, unflatten_index(fused, extents)));
  outermost = {For{.axis = {fused, simplify(product(extents))}, .reduces = reduces},
               std::move(body)};
  return fused;
}

void Schedule::reorder(const std::vector<Loop>& order) {
  if (order.size() < 2) return;
  const Step step(*this, "reorder", order);
  Path path;
  for (const Loop& loop : order) {
    if (Path candidate = path_to(loop); candidate.size() > path.size()) path = std::move(candidate);
  }
  std::vector<size_t> places;
  for (size_t depth = 0; depth < path.size(); ++depth) {
    if (path[depth]->as<For>() && contains(order, loop_at(path[depth]).axis.var))
      places.push_back(depth);
  }
  if (places.size() != order.size()) fail("cannot reorder loops {}: they are not one nest", order);
  require_blocks(*path.back(), "reorder", order.front());

  Path perfect(path.begin() + static_cast<ptrdiff_t>(places.front()), path.end());
  for (const Stmt* stmt : perfect) {
    if (stmt->as<For>() == nullptr || (stmt != path.back() && stmt->body.size() != 1)) {
      fail("cannot reorder loops {}: other statements lie between them", order);
    }
  }
  const std::vector<For> before = loops_on(perfect);
  const std::vector<Loop> vars = vars_of(mapped(before, &For::axis));
  std::vector<For> after = before;
  for (size_t index = 0; index < order.size(); ++index) {
    after[places[index] - places.front()] = before[index_of(vars, order[index])];
  }
  for (size_t outer = 0; outer < after.size(); ++outer) {
    if (after[outer].kind == LoopKind::Parallel || after[outer].kind == LoopKind::Thread) {
      fail("cannot reorder around loop {}: it is bound", after[outer].axis.var);
    }
    for (size_t inner = outer + 1; inner < after.size(); ++inner) {
      if (after[outer].kind == LoopKind::Vectorized) {
        fail("cannot move loop {} outwards: it is vectorized", after[outer].axis.var);
      }
      if (uses(after[outer].axis.extent, after[inner].axis.var)) {
        fail("cannot move loop {} outside loop {}, on which its extent depends",
             after[outer].axis.var, after[inner].axis.var);
      }
    }
  }
  for (size_t depth = 0; depth < perfect.size(); ++depth) perfect[depth]->node = after[depth];
}

void Schedule::mark(const Loop& loop, LoopKind kind) {
  if (!is_short(loop)) {
    fail("cannot unroll or vectorize loop {}: its extent may exceed {}", loop, kMaxUnrolledExtent);
  }
  For& node = loop_at(path_to(loop).back());
  if (node.kind != LoopKind::Serial)
    fail("cannot unroll or vectorize loop {}: it is not serial", loop);
  node.kind = kind;
}

void Schedule::bind(const Loop& loop, LoopKind kind, size_t dimension) {
  const Step step(*this, "bind", loop, kind, dimension);
  bind_loop(loop, kind, dimension);
}

void Schedule::parallel(const Loop& loop) {
  const Step step(*this, "parallel", loop);
  bind_loop(loop, LoopKind::Parallel, 0);
}

void Schedule::bind_loop(const Loop& loop, LoopKind kind, size_t dimension) {
  const auto refuse = [&](std::string_view reason) {
    fail("cannot bind loop {}: {}", loop, reason);
  };
  const Path path = path_to(loop);
  For& node = loop_at(path.back());
  const Body& body = path.back()->body;
  if ((kind != LoopKind::Parallel && kind != LoopKind::Thread) || dimension > 2)
    refuse("there is no such axis");
  if (node.reduces && (kind == LoopKind::Parallel || body.size() != 1 || !body.front().as<Block>()))
    refuse("it reduces");
  if (kind == LoopKind::Thread && most_iterations(loop) >= kMaxExtent)
    refuse("a workgroup's size needs a bound");
  for (size_t depth = 0; depth < path.size() && kind == LoopKind::Parallel; ++depth) {
    const bool alone = (depth == 0 ? kernel_.body : path[depth - 1]->body).size() == 1;
    const For* outer = path[depth]->as<For>();
    if (!alone || outer == nullptr ||
        (outer != &node && (outer->kind != kind || uses(node.axis.extent, outer->axis.var)))) {
      refuse("it is not the whole kernel");
    }
  }
  require_blocks(*path.back(), "bind", loop);
  if (node.kind != LoopKind::Serial) refuse("it is not serial");
  node = {node.axis, kind, node.reduces, dimension};
  in_context(fmt::format("cannot bind loop {}", loop), [&] { verify(kernel_); });
}

void Schedule::pipeline(const Loop& loop) {
  const Step step(*this, "pipeline", loop);
  For& node = loop_at(path_to(loop).back());
  if (node.kind != LoopKind::Serial) fail("cannot pipeline loop {}: it is not serial", loop);
  node.kind = LoopKind::Pipelined;
}

void Schedule::vectorize(const Loop& loop) {
  const Step step(*this, "vectorize", loop);
  const Stmt* inner = path_to(loop).back();
  while (inner->body.size() == 1 && inner->body.front().as<For>() == nullptr)
    inner = &inner->body.front();
  if (inner->as<Block>() == nullptr) {
    fail("cannot vectorize loop {}: it holds more than one block", loop);
  }
  mark(loop, LoopKind::Vectorized);
}

void Schedule::unroll(const Loop& loop) {
  const Step step(*this, "unroll", loop);
  mark(loop, LoopKind::Unrolled);
}

}  // namespace weft::schedule
