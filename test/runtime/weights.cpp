/// What launches reuse: packed weights, their copy on the device, and recordings.
#include <fstream>

#include "support.h"

namespace weft {
namespace {

constexpr std::string_view kDense = R"(func @main(%x: f32[$n, 2]) {
  %w: f32[2, 2] = constant [1.0, 2.0, 3.0, 4.0] replaceable "w"
  %b: f32[2] = constant [10.0, 20.0] replaceable "b"
  %p: f32[$n, 2] = contract [m, j] over [k < 2] %x[m, k] * %w[k, j]
  %y: f32[$n, 2] = map [m, j] %p[m, j] + %b[j]
  return %y })";

std::vector<float> run_on_ones(Session& session, int64_t rows = 1) {
  const std::vector<int64_t> shape = {rows, 2};
  const std::vector<float> x(rows * 2, 1);
  const TensorView input{DType::F32, shape, x.data()};
  return elements_of<float>(session.run({&input, 1})[0]);
}

TEST_CASE("a replaced weight is repacked once, and the old model stays as it was") {
  const Model model =
      compile_text(kDense, options_for(GENERATE("cpu", "native", "vulkan-baseline")));
  CHECK(model.statistics().repackings == 1);
  const std::vector<int64_t> shape = {2, 2};
  const std::vector<float> w = {5, 6, 7, 8};
  const Model changed = model.with_weights({{"w", {DType::F32, shape, w.data()}}});
  const Statistics after_setting = changed.statistics();
  CHECK(after_setting.repackings == 2);

  Session old_session(model);
  Session new_session(changed);
  for (int run = 0; run < 100; ++run) {
    REQUIRE(run_on_ones(old_session) == std::vector<float>{14, 26});
    REQUIRE(run_on_ones(new_session) == std::vector<float>{22, 34});
  }
  CHECK(model.statistics().repackings == 2);
  CHECK(model.statistics().uploads == after_setting.uploads);

  Session with_bias(changed.with_weights({{"b", {DType::F32, {shape.data(), 1}, w.data()}}}));
  CHECK(run_on_ones(with_bias) == std::vector<float>{17, 20});
  CHECK(model.statistics().repackings == 2);
  CHECK_THROWS_WITH(model.with_weights({{"b", {DType::F32, shape, w.data()}}}),
                    ContainsSubstring("must be f32[2], and is f32[2, 2]"));
  CHECK_THROWS_WITH(model.with_weights({{"x", {}}}),
                    ContainsSubstring("no replaceable weight 'x'"));
}

TEST_CASE("commands are recorded once for each shape") {
  const Model model = compile_text(kDense, options_for("native"));
  Session session(model);
  for (int run = 0; run < 100; ++run) run_on_ones(session, run % 2 == 0 ? 9 : 4);
  CHECK(model.statistics().recordings == 2);
}

int64_t resident_kilobytes_of_memory_files() {
  std::ifstream maps("/proc/self/smaps");
  int64_t total = 0;
  bool counts = false;
  for (std::string line; std::getline(maps, line);) {
    if (line.find('-') < line.find(' ')) counts = line.find("memfd:weft") != std::string::npos;
    if (counts && line.starts_with("Rss:")) total += std::stoll(line.substr(4));
  }
  return total;
}

/// Each table is a weight of `length` elements, and so is each tensor in the arena.
std::string chain_of_tables(int tables, int64_t length) {
  std::string text =
      fmt::format("func @main(%x: i32[1]) {{ %v0: i32[{}] = map [i] %x[0] ^ i32(i)", length);
  for (int table = 1; table <= tables; ++table) {
    text += fmt::format(R"( %c{0}: i32[2] = constant [{0}, 0]
                            %w{0}: i32[{1}] = map [i] %c{0}[i % 2] + i32(i)
                            %v{0}: i32[{1}] = reduce add [i] over [k < 2] %v{2}[(i + k) % {1}] * i32(0 < k) + %w{0}[i] * i32(k < 1))",
                        table, length, table - 1);
  }
  return text + fmt::format(" %y: i32[2] = map [i] %v{}[i * {}] return %y }}", tables, length - 1);
}

TEST_CASE(
    "weights and arena may exceed the binding limit, and are uploaded once for all sessions") {
  // With addresses one tensor may exceed it. Without, only their sum may.
  const auto [gpu, tables, length] = GENERATE(table<std::string, int, int64_t>(
      {{"native", 1, 34 << 20}, {"vulkan-baseline", 2, 17 << 20}}));
  const std::string text = chain_of_tables(tables, length);
  const int32_t x = 5;
  const int64_t one = 1;
  const TensorView input{DType::I32, {&one, 1}, &x};
  const auto expected = elements_of<int32_t>(Session(compile_text(text)).run({&input, 1})[0]);

  const Model model = compile_text(text, options_for(gpu));
  CHECK(resident_kilobytes_of_memory_files() < 1024);
  for (int session = 0; session < 2; ++session)
    CHECK(elements_of<int32_t>(Session(model).run({&input, 1})[0]) == expected);
  CHECK(model.statistics().uploads == 1);
}

}  // namespace
}  // namespace weft
