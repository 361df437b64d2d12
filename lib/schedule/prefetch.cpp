/// The primitives that have a busy loop fetch what comes after it.
#include "schedule/schedule.h"

namespace weft::schedule {

using namespace loop;

namespace {

constexpr int64_t kCacheLine = 64;

}  // namespace

void Schedule::prefetch(const Buffer& buffer, const Loop& loop) {
  const Step noted(*this, "prefetch", buffer, loop);
  Expr load;
  const Stmt* last_reader = nullptr;
  walk(kernel_.body, [&](const Stmt& stmt) {
    const auto* block = stmt.as<Block>();
    for (const Expr& expr : block != nullptr ? std::vector{block->value()} : exprs_of(stmt)) {
      if (const auto loads = loads_of(expr, buffer); !loads.empty())
        std::tie(load, last_reader) = std::pair(loads.front(), &stmt);
    }
  });
  const Path path = find([&](const Stmt& stmt) { return &stmt == last_reader; });
  const size_t depth = index_of(path, path_to(loop).back());
  if (depth >= path.size())
    fail("cannot prefetch %{}: loop {} does not read it", buffer.name(), loop);

  if (path[depth]->as<For>()->kind != LoopKind::Serial)
    fail("cannot prefetch in loop {}: it is not serial", loop);
  Simplifier simplify = simplifier_for(path);
  ExprMap at_start;
  for (const For& inner :
       loops_on({path.begin() + static_cast<ptrdiff_t>(depth) + 1, path.end()})) {
    at_start[inner.axis.var] = 0;
  }
  const Expr offset = simplify(weft::substitute(simplify(offset_of(load)), at_start));
  const auto stretch = linear_coefficient(offset, loop);
  if (!stretch) fail("cannot prefetch %{}: loop {} does not step through it", buffer.name(), loop);

  // The prefetch goes into the last serial loop before any tile, unrolled or vector code.
  size_t last = depth;
  Expr iteration = 0;
  Expr iterations = 1;
  for (; path[last + 1]->as<For>() && path[last + 1]->as<For>()->kind == LoopKind::Serial; ++last) {
    const Axis& inner = path[last + 1]->as<For>()->axis;
    const Expr longest = weft::substitute(inner.extent, at_start);
    iteration = iteration * longest + inner.var;
    iterations = iterations * longest;
  }
  const Expr step = simplify(ceil_div(*stretch, max(iterations, 1)));
  const Expr start = offset + *stretch + iteration * step;
  const int64_t line = kCacheLine / size_of(buffer.type());
  constexpr int64_t kMostLines = 32;
  Body& body = path[last]->body;
  for (int64_t index = std::min(ceil_div(typical_size(step), line), kMostLines); index-- > 0;) {
    body.insert(body.begin(), {Prefetch{buffer, start + index * line}});
  }
}

void Schedule::prefetch_epilogue(const Buffer& buffer, const Loop& loop) {
  const Step noted(*this, "prefetch_epilogue", buffer, loop);
  const auto refuse = [&](std::string_view reason) {
    fail("cannot prefetch %{} in loop {}: {}", buffer.name(), loop, reason);
  };
  const Path steps = path_to(loop);
  Expr access;
  const Path user = find([&](const Stmt& stmt) {
    const auto* block = stmt.as<Block>();
    if (block == nullptr) return false;
    const auto loads = loads_of(block->value(), buffer);
    access = block->buffer == buffer ? block->target() : loads.empty() ? Expr() : loads.front();
    return access && !std::ranges::any_of(access.args(), &Expr::reads_memory);
  });
  const size_t depth = steps.size() - 1;
  if (steps.back()->as<For>()->kind != LoopKind::Serial) refuse("it is not serial");
  if (user.size() <= depth || !std::equal(steps.begin(), steps.end() - 1, user.begin()) ||
      user[depth] <= steps.back())
    refuse("no block after it uses the buffer");

  std::vector<Axis> inner =
      mapped(loops_on({user.begin() + static_cast<ptrdiff_t>(depth), user.end()}), &For::axis);
  std::erase_if(inner, [](const Axis& axis) { return axis.extent == 1; });
  if (inner.empty() || !is_short(inner.front().var)) refuse("that block has no few rows");
  Simplifier simplify = simplifier_for(user);
  const Expr offset = simplify(offset_of(access));
  ExprMap zeros;
  for (const For& own : loops_on({user.begin() + static_cast<ptrdiff_t>(depth), user.end()}))
    zeros[own.axis.var] = 0;
  const Expr& row = inner.front().var;
  const Expr first = simplify(weft::substitute(offset, zeros));
  zeros.erase(row);
  const Expr start = simplify(weft::substitute(offset, zeros));

  // A row that may start within a line ends in one more.
  constexpr int64_t kMostLines = 4;
  const int64_t line = kCacheLine / size_of(buffer.type());
  const int64_t last = std::min(simplify.range_of(offset - start).max, kMostLines * line - 1);
  const bool is_aligned = simplify.proves(eq(start % std::min(line, last + 1), 0));
  const int64_t rows = start == first ? 1 : size(row);
  const int64_t rows_each = ceil_div(rows, size(loop));
  Body hints;
  for (int64_t index = 0; index < rows_each; ++index) {
    const Expr at = weft::substitute(start, {{row, min(loop * rows_each + index, rows - 1)}});
    for (int64_t column = 0; column <= last; column += line)
      hints.push_back({Prefetch{buffer, at + column}});
    if (!is_aligned) hints.push_back({Prefetch{buffer, at + last}});
  }
  steps.back()->body = concatenated(std::move(hints), steps.back()->body);
}

}  // namespace weft::schedule
