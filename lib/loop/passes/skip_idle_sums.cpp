#include "arith/visit.h"
#include "loop/passes/passes.h"

namespace weft::loop {
namespace {

/// The loop behind a test of its guard, if it is loops around one guarded addition.
std::optional<Body> behind_test(const Stmt& outermost) {
  std::vector<For> spatial;
  std::vector<Expr> steps;
  const Stmt* stmt = &outermost;
  for (; stmt->as<For>() != nullptr && stmt->body.size() == 1; stmt = &stmt->body.front()) {
    const For& loop = *stmt->as<For>();
    if (loop.reduces) steps.push_back(loop.axis.var);
    if (!loop.reduces) spatial.push_back({loop.axis, loop.kind, true});
  }
  const Store* store = stmt->as<Store>();
  const Expr term = store != nullptr && store->value.is(Op::Add) ? store->combined_term() : Expr();
  if (!term || !term.is(Op::If) || term.arg(2) != constant(term.type(), 0)) return std::nullopt;
  const Expr& guard = term.arg(0);
  const auto varies = [&](const For& loop) { return uses_any(loop.axis.extent, steps); };
  if (!guard.reads_memory() || uses_any(guard, steps) ||
      !loads_of(guard, store->target.buffer()).empty() || std::ranges::any_of(spatial, varies))
    return std::nullopt;

  const Buffer any("any", DType::Bool, {});
  Body body = {{Allocate{any}}, {Store{any({}), boolean(false)}}};
  splice(body, nest(spatial, {{Store{any({}), max(any({}), guard)}}}));
  body.push_back({If{any({})}, {outermost}});
  return body;
}

void skip_in(Body& body) {
  Body result;
  for (Stmt& stmt : body) {
    const For* loop = stmt.as<For>();
    auto tested = loop != nullptr && loop->reduces && loop->kind == LoopKind::Serial
                      ? behind_test(stmt)
                      : std::nullopt;
    if (!tested) skip_in(stmt.body);
    splice(result, tested ? std::move(*tested) : single(std::move(stmt)));
  }
  body = std::move(result);
}

}  // namespace

void skip_idle_sums(Kernel& kernel, const Target& target) {
  if (!target.is_gpu()) skip_in(kernel.body);
}

}  // namespace weft::loop
