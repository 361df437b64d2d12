#include "arith/simplify.h"
#include "arith/visit.h"
#include "loop/launch.h"
#include "loop/passes/passes.h"
#include "target/gpu.h"

namespace weft::loop {
namespace {

/// Whether these threads only copy from the kernel's inputs to scratch.
bool is_staging(const Stmt& threads, const Kernel& kernel, const Expr& step) {
  const auto is_input = [&](const Buffer& buffer) { return contains(kernel.inputs, buffer); };
  return is_thread_loop(threads) && !uses(threads.as<For>()->axis.extent, step) &&
         std::ranges::all_of(threads.body, [&](const Stmt& stmt) {
           return stmt.as<Store>() && std::ranges::all_of(buffers_read(stmt), is_input);
         });
}

/// The guard under which each load of `expr` is read.
void collect_guards(const Expr& expr, const Expr& guard,
                    std::vector<std::pair<Expr, Expr>>& guards) {
  if (!expr.reads_memory() || contains(guards, std::pair(expr, guard))) return;
  guards.emplace_back(expr, guard);
  for (size_t index = 0; index < expr.args().size(); ++index) {
    const bool is_choice = expr.is(Op::If) && index > 0;
    collect_guards(
        expr.arg(index),
        !is_choice ? guard : guard & (index == 1 ? expr.arg(0) : logical_not(expr.arg(0))), guards);
  }
}

/// What to fetch ahead for `value`, by the part of it that each stands for: the loads alone, since
/// arithmetic would wait for them. One that a guard turns off reads the first vector instead.
std::vector<std::pair<Expr, Expr>> fetches_for(const Expr& value) {
  std::vector<std::pair<Expr, Expr>> guards;
  collect_guards(value, boolean(true), guards);
  std::vector<std::pair<Expr, Expr>> fetches;
  for (const auto& [load, guard] : guards) {
    if (!load.is(Op::Load)) continue;
    const bool is_repeated = std::ranges::count(fetches, load, &std::pair<Expr, Expr>::first) > 0;
    const bool is_plain =
        guard == boolean(true) || (load.args().size() == 1 && !guard.reads_memory());
    if (is_repeated || !is_plain || std::ranges::any_of(load.args(), &Expr::reads_memory))
      return {{value, value}};
    if (guard == boolean(true)) {
      fetches.emplace_back(load, load);
      continue;
    }
    const Expr lane = simplify(load.arg(0) % kGpuVector);
    const Expr index =
        lane.as_integer() ? select(guard, simplify(load.arg(0) / kGpuVector), 0) * kGpuVector + lane
                          : select(guard, load.arg(0), 0);
    fetches.emplace_back(load, load.buffer()({index}));
  }
  return fetches;
}

/// A loop's body that stages from registers of its own, and the fetches that fill those.
struct Stage {
  Body registers;
  Body fetches;
  Body body;
  ptrdiff_t staged = 0;  // How many statements of the body do the staging.

  Stage(Body original, const Kernel& kernel, const Expr& step) : body(std::move(original)) {
    for (Stmt& threads : body) {
      if (threads.as<Allocate>() == nullptr && !is_staging(threads, kernel, step)) break;
      ++staged;
      if (threads.as<Allocate>() != nullptr) continue;
      fetches.push_back({threads.node});
      for (Stmt& stmt : threads.body) hold(stmt.as<Store>()->value, fetches.back().body);
    }
  }

  void hold(Expr& value, Body& fetch) {
    ExprMap held;
    for (const auto& [part, fetched] : fetches_for(value)) {
      const auto same = std::ranges::find(
          fetch, fetched, [](const Stmt& other) { return other.as<Store>()->value; });
      if (same != fetch.end()) {
        held[part] = same->as<Store>()->target;
        continue;
      }
      const Buffer ahead("ahead", part.type(), {});
      registers.push_back({Allocate{ahead}});
      fetch.push_back({Store{held[part] = ahead({}), fetched}});
    }
    value = weft::substitute(value, held);
  }
};

Body at_step(Body body, const Expr& step, const Expr& value) {
  substitute(body, {{step, value}});
  return body;
}

/// How many steps ahead to fetch. One product of tiles takes far less time than memory does.
int64_t depth_for(const Stmt& loop, int64_t registers) {
  constexpr int64_t kMostRegisters = 200;
  int64_t products = 0;
  int64_t sums = 0;
  for (const Stmt& stmt : loop.body) {
    if (stmt.as<Tile>() == nullptr || stmt.as<Tile>()->op != TileOp::MultiplyAdd) continue;
    sums = typical_size(product(parts_of_tile(stmt).store.target.buffer().shape())) / 128;
    ++products;
  }
  const int64_t steps = loop.as<For>()->axis.extent.as_integer().value_or(1);
  int64_t depth = products == 1 ? 4 : 1;
  while (depth > 1 && (steps % depth != 0 || depth * registers + sums > kMostRegisters)) --depth;
  return depth;
}

Body pipelined(const Stmt& loop, const Kernel& kernel) {
  const Axis step = loop.as<For>()->axis;
  std::vector<Stage> stages = {{loop.body, kernel, step.var}};
  const int64_t depth = depth_for(loop, std::ssize(stages.front().registers));
  while (std::ssize(stages) < depth) stages.emplace_back(loop.body, kernel, step.var);

  const Axis round{depth == 1 ? step.var : Expr::var(step.var.name()), step.extent / depth};
  Body result;
  Body first;
  Body body;
  for (int64_t index = 0; index < depth; ++index) {
    const Stage& stage = stages[index];
    splice(result, stage.registers);
    splice(first, at_step(stage.fetches, step.var, index));
    Body own = at_step(stage.body, step.var, round.var * depth + index);
    // The last round fetches its own operands again, which costs less than a branch.
    Body next =
        at_step(stage.fetches, step.var, min(round.var + 1, round.extent - 1) * depth + index);

    if (round.extent != 1) own.insert(own.begin() + stage.staged, next.begin(), next.end());
    splice(body, std::move(own));
  }
  if (!first.empty()) result.push_back({If{lt(0, step.extent)}, std::move(first)});
  result.push_back({For{round, LoopKind::Serial, loop.as<For>()->reduces}, std::move(body)});
  return result;
}

}  // namespace

void pipeline_loops(Kernel& kernel) {
  transform(kernel.body, [&](Stmt stmt) {
    const For* loop = stmt.as<For>();
    return loop != nullptr && loop->kind == LoopKind::Pipelined ? pipelined(stmt, kernel)
                                                                : single(std::move(stmt));
  });
}

}  // namespace weft::loop
