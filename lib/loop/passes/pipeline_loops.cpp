#include "arith/visit.h"
#include "loop/launch.h"
#include "loop/passes/passes.h"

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

Body pipelined(Stmt loop, const Kernel& kernel) {
  const Axis step = loop.as<For>()->axis;
  Body before;
  Body fetches;
  auto rest = loop.body.begin();
  for (; rest != loop.body.end() && (rest->as<Allocate>() || is_staging(*rest, kernel, step.var));
       ++rest) {
    if (rest->as<Allocate>() != nullptr) continue;
    Stmt fetch{rest->node};
    for (Stmt& stmt : rest->body) {
      Expr& value = stmt.as<Store>()->value;
      const Buffer held("ahead", value.type(), {});
      before.push_back({Allocate{held}});
      fetch.body.push_back({Store{held({}), std::exchange(value, held({}))}});
    }
    fetches.push_back(std::move(fetch));
  }
  Body first = fetches;
  substitute(first, {{step.var, 0}});
  if (!first.empty()) before.push_back({If{lt(0, step.extent)}, std::move(first)});
  // The last step fetches its own operands again, which costs less than a branch.
  substitute(fetches, {{step.var, min(step.var + 1, step.extent - 1)}});
  loop.body.insert(rest, fetches.begin(), fetches.end());
  loop.as<For>()->kind = LoopKind::Serial;
  before.push_back(std::move(loop));
  return before;
}

}  // namespace

void pipeline_loops(Kernel& kernel) {
  transform(kernel.body, [&](Stmt stmt) {
    const For* loop = stmt.as<For>();
    return loop != nullptr && loop->kind == LoopKind::Pipelined ? pipelined(std::move(stmt), kernel)
                                                                : single(std::move(stmt));
  });
}

}  // namespace weft::loop
