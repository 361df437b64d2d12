#include "support.h"

namespace weft {
namespace {

TEST_CASE("an output can be the next run's input") {
  Session session(compile_text(
      "func @main(%x: i64[$n]) { %y: i64[$n] = map [i] %x[$n - 1 - i] * 2 return %y }"));
  const std::vector<int64_t> shape = {3};
  const std::vector<int64_t> x = {1, 2, 3};
  TensorView tensor{DType::I64, shape, x.data()};
  for (int run = 0; run < 3; ++run) tensor = session.run({&tensor, 1})[0];
  CHECK(elements_of<int64_t>(tensor) == std::vector<int64_t>{24, 16, 8});
}

TEST_CASE("a session works after an index was out of range") {
  Session session(compile_text(R"(func @main(%i: i64[]) {
    %t: f32[2] = constant [5.0, 7.0]
    %y: f32[] = map [] %t[check_index(%i[], 2)]
    return %y })"));
  int64_t index = 2;
  const TensorView input{DType::I64, {}, &index};
  CHECK_THROWS_WITH(session.run({&input, 1}), ContainsSubstring("out of range"));
  index = 1;
  CHECK(elements_of<float>(session.run({&input, 1})[0]) == std::vector{7.0F});
}

TEST_CASE("a measured extent may grow and shrink from run to run") {
  Session session(compile_text(R"(func @main(%x: i64[1]) {
    %early: i64[300] = reduce add [i] over [k < 2] %x[0] + i
    %count: i64[] = map [] %x[0]
    %measured: i64[] = measure @m(%count)
    %y: i64[$m] = reduce max [i] over [k < 2] %early[i % 300] + k
    return %y })",
                               options_for(GENERATE("cpu", "native"))));
  const int64_t one = 1;
  for (const int64_t count : {3, 200000, 0, 7}) {
    const TensorView input{DType::I64, {&one, 1}, &count};
    std::vector<int64_t> expected(count);
    for (int64_t index = 0; index < count; ++index) expected[index] = (count + index % 300) * 2 + 1;
    CHECK((elements_of<int64_t>(session.run({&input, 1})[0]) == expected));
  }
}

}  // namespace
}  // namespace weft
