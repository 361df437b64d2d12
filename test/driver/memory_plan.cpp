#include "driver/memory_plan.h"

#include "arith/visit.h"
#include "support.h"

namespace weft::driver {
namespace {

TEST_CASE("a chain needs room for two tensors, whatever their size") {
  const graph::Module module = graph::parse(R"(
    func @step(%x: f32[$n]) { %y: f32[$n] = map [i] %x[$n - 1 - i] return %y }
    func @main(%x: f32[$n]) {
      %a: f32[$n] = launch @step(%x)
      %b: f32[$n] = launch @step(%a)
      %c: f32[$n] = launch @step(%b)
      %d: f32[$n] = launch @step(%c)
      return %d
    })");
  const int64_t n = GENERATE(16, 1024);
  const MemoryPlan plan = plan_memory(module, module.main());
  const auto sized = [&](const Expr& expr) { return substitute(expr, {{Expr::symbol("n"), n}}); };
  CHECK(sized(plan.bytes).as_integer() == 2 * n * 4);
  const auto& body = module.main().body;
  for (size_t step = 1; step < body.size(); ++step) {
    CHECK(sized(plan.offsets.at(body[step].tensor())) !=
          sized(plan.offsets.at(body[step - 1].tensor())));
  }
}

TEST_CASE("a kernel overwrites an operand only if it reads it last, and in place") {
  const graph::Module module = graph::parse(R"(
    func @step(%x: f32[64]) { %y: f32[64] = map [i] %x[i] + 1.0 return %y }
    func @mix(%p: f32[64], %q: f32[64]) { %y: f32[64] = map [i] %p[i] + %q[63 - i] return %y }
    func @main(%x: f32[64]) {
      %a: f32[64] = launch @step(%x)
      %b: f32[64] = launch @step(%a)
      %c: f32[64] = launch @mix(%b, %a)
      %d: f32[64] = launch @mix(%c, %c)
      return %d
    })");
  const MemoryPlan plan = plan_memory(module, module.main());
  const auto offset = [&](size_t step) {
    return plan.offsets.at(module.main().body[step].tensor());
  };
  CHECK(offset(1) != offset(0));
  CHECK(offset(2) == offset(1));
  CHECK(offset(3) != offset(2));
}

}  // namespace
}  // namespace weft::driver
