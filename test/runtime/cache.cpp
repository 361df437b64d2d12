#include "graph/ops.h"
#include "support.h"

namespace weft {
namespace {

/// Attends from new positions [batch, length, 8] to all so far, without a softmax.
Model decoder(DeviceKind kind) {
  graph::Builder builder;
  const Expr batch = Expr::symbol("batch");
  const Buffer x = builder.parameter("x", DType::F32, {batch, Expr::symbol("length"), 8});
  const auto extended = [&](const char* name) {
    return graph::concatenate(
        builder, {builder.cache(name, DType::F32, {batch, Expr::symbol("past"), 8}), x}, 1);
  };
  const Buffer keys = extended("keys");
  const Buffer values = extended("values");
  const Buffer y = graph::matmul(
      builder, graph::matmul(builder, x, graph::transpose(builder, keys, {0, 2, 1})), values);
  driver::Options options{.verify_each = true};
  options.target.kind = kind;
  graph::Module module = builder.finish({{keys, "all keys"}, {y, "y"}, {values, "all values"}});
  driver::optimize(module, options, "keep_caches");
  std::ostringstream weights;
  return driver::compile_and_load(graph::parse(graph::print(module, &weights)), options);
}

float element(int64_t sequence, int64_t position, int64_t feature) {
  return static_cast<float>((sequence * 5 + position * 3 + feature * position) % 7 - 3);
}

/// Runs `length` more positions, and checks the last against all before it. The sums are exact.
void check_step(Session& session, int64_t batch, int64_t length) {
  const int64_t start = session.cache_length();
  std::vector<float> x(batch * length * 8);
  for (int64_t at = 0; at < std::ssize(x); ++at)
    x[at] = element(at / 8 / length, start + at / 8 % length, at % 8);
  const std::vector<int64_t> shape = {batch, length, 8};
  const TensorView input{DType::F32, shape, x.data()};
  const auto* y = static_cast<const float*>(session.run({&input, 1})[0].data);
  const int64_t last = start + length - 1;
  REQUIRE(session.cache_length() == last + 1);
  for (int64_t sequence = 0; sequence < batch; ++sequence) {
    float expected = 0;
    for (int64_t term = 0; term < (last + 1) * 8; ++term)
      expected += element(sequence, last, term % 8) * element(sequence, term / 8, term % 8) *
                  element(sequence, term / 8, 7);
    REQUIRE(y[(sequence + 1) * length * 8 - 1] == expected);
  }
}

TEST_CASE("a session keeps its caches") {
  const Model model = decoder(GENERATE(DeviceKind::Cpu, DeviceKind::Vulkan));
  REQUIRE(model.inputs().size() == 1);
  REQUIRE(model.outputs().size() == 1);
  Session session(model);
  for (const int64_t length : {5, 1, 1, 9, 1, 20, 1}) check_step(session, 3, length);

  SECTION("when their memory grows") {
    for (const int64_t length : {1500, 1500, 1500, 1}) check_step(session, 3, length);
  }
  SECTION("when they are cut short") {
    session.truncate_cache(6);
    check_step(session, 3, 1);
    CHECK_THROWS_WITH(session.truncate_cache(8), "cannot cut a cache of 7 positions to 8");
  }
  SECTION("when a run is refused") {
    CHECK_THROWS_WITH(check_step(session, 2, 1),
                      Catch::Matchers::ContainsSubstring("batch size has changed"));
    check_step(session, 3, 2);
    session.truncate_cache(0);
    check_step(session, 2, 4);
  }
}

}  // namespace
}  // namespace weft
