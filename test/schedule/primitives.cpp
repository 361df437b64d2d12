#include "support.h"

namespace weft::schedule {
namespace {

constexpr std::string_view kMatmul = R"(
kernel @matmul(%a: f32[7, 6], %b: f32[6, 10]) -> (%y: f32[7, 10]) {
  allocate %t: f32[7, 10] local
  for m < 7 { for n < 10 { for k < 6 reduces {
    block %t at [m, n, k] = contract [i, j] over [r < 6] tile [2, 4, 1] %a[i, r] * %b[r, j]
  } } }
  for m < 7 { for n < 10 { block %y at [m, n] = map [i, j] %t[i, j] + 1.0 } }
})";

struct Matmul {
  loop::Kernel kernel = loop::parse(kMatmul).front();
  std::vector<loop::Elements> expected = interpret_on_samples(kernel);
  Schedule schedule{kernel};
  Buffer sums = schedule.blocks()[0];
  Buffer result = schedule.blocks()[1];
  Loop m = schedule.loops(sums)[0];
  Loop n = schedule.loops(sums)[1];
  Loop k = schedule.loops(sums)[2];
};

TEST_CASE_METHOD(Matmul, "split with a tail, reorder and fuse keep the result") {
  const SplitLoops columns = schedule.split(n, 4);
  schedule.reorder({k, m, columns.outer, columns.inner});
  schedule.fuse({m, columns.outer});
  schedule.vectorize(columns.inner);
  CHECK(interpret_on_samples(kernel) == expected);
}

TEST_CASE_METHOD(Matmul, "rfactor and cache_write keep the result") {
  schedule.rfactor(sums, 4);
  schedule.cache_write(result);
  CHECK(schedule.blocks().size() == 4);
  CHECK(interpret_on_samples(kernel) == expected);
}

TEST_CASE_METHOD(Matmul, "an epilogue at a tile shrinks the sums to that tile") {
  const SplitLoops rows = schedule.split(m, 2);
  const SplitLoops columns = schedule.split(n, 4);
  const SplitLoops depth = schedule.split(k, 1);
  schedule.reorder({columns.outer, depth.outer, rows.inner, columns.inner, depth.inner});
  schedule.compute_at(result, columns.outer);
  schedule.tensorize(sums);
  loop::lower_blocks(kernel);
  loop::resize_buffers(kernel);
  CHECK_THAT(loop::print(kernel), ContainsSubstring("allocate %t: f32[2, 4] local"));
  CHECK(interpret_on_samples(kernel) == expected);
}

TEST_CASE_METHOD(Matmul, "an illegal step is refused and changes nothing") {
  CHECK_THROWS_WITH(schedule.parallel(k), ContainsSubstring("it reduces"));
  CHECK_THROWS_WITH(schedule.fuse({n, k}), ContainsSubstring("only some of the loops reduce"));
  CHECK_THROWS_WITH(schedule.compute_at(result, k), ContainsSubstring("not complete"));
  CHECK_THROWS_WITH(schedule.split(m, 0), ContainsSubstring("must be positive"));
  CHECK_THROWS_WITH(schedule.vectorize(m), ContainsSubstring("more than one block"));
  CHECK_THROWS_WITH(schedule.tensorize(result), ContainsSubstring("not a contraction"));
  CHECK(loop::print(kernel) == loop::print(loop::parse(kMatmul).front()));
}

TEST_CASE_METHOD(Matmul, "every loop pass keeps the result") {
  Target target = Target::cpu(GENERATE("x86-64", "x86-64-v4"));
  target.kind = GENERATE(DeviceKind::Cpu, DeviceKind::Vulkan);
  for (const auto& pass : driver::loop_passes(target)) {
    pass.run(kernel);
    INFO(pass.name);
    CHECK(interpret_on_samples(kernel) == expected);
    const std::string text = loop::print(kernel);
    CHECK(loop::print(loop::parse(text).front()) == text);
  }
}

}  // namespace
}  // namespace weft::schedule
