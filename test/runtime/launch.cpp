/// Launch geometry, on every target.
#include "support.h"

namespace weft {
namespace {

TEST_CASE("a grid of workgroups runs each invocation once") {
  // The output lies in the session's arena, so each run adds to what the last one left.
  Session session(compile_text(R"(kernel @count() -> (%y: i32[5, 3, 2, 2, 4]) {
    for gz < 5 parallel.z { for gy < 3 parallel.y { for gx < 2 parallel {
      for ty < 2 thread.y { for tx < 4 thread {
        %y[gz, gy, gx, ty, tx] = %y[gz, gy, gx, ty, tx] + i32((((gz * 3 + gy) * 2 + gx) * 2 + ty) * 4 + tx + 1)
      } }
    } } } })",
                               options_for(GENERATE("cpu", "native", "vulkan-baseline"))));
  const auto before = elements_of<uint32_t>(session.run({})[0]);
  const auto after = elements_of<uint32_t>(session.run({})[0]);
  REQUIRE(after.size() == 240);
  for (uint32_t index = 0; index < after.size(); ++index)
    CHECK(after[index] - before[index] == index + 1);
}

TEST_CASE("a grid may be empty, or longer than an axis") {
  Session session(compile_text(R"(kernel @add(%x: i32[$n]) -> (%y: i32[$n]) {
    for g < $n parallel { %y[g] = %x[g] + i32(g) } })",
                               options_for(GENERATE("cpu", "native", "vulkan-baseline"))));
  for (const int64_t count : {0, 140001, 3}) {
    const std::vector<int32_t> x(count, 7);
    const TensorView input{DType::I32, {&count, 1}, x.data()};
    std::vector<int32_t> expected(count);
    std::iota(expected.begin(), expected.end(), 7);
    CHECK((elements_of<int32_t>(session.run({&input, 1})[0]) == expected));
  }
}

TEST_CASE("a workgroup over the limit is refused by its axis") {
  CHECK_THROWS_WITH(
      compile_text("kernel @k() -> (%y: i32[65]) { for t < 65 thread.z { %y[t] = i32(t) } }",
                   options_for("vulkan-baseline")),
      ContainsSubstring("over the limit of 64 along z"));
}

}  // namespace
}  // namespace weft
