/// The runtime under load, on the stored artifacts of each format version.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <future>
#include <optional>
#include <thread>

#include "weft/runtime.h"

namespace weft {
namespace {

Model load(const std::string& name) { return Model::load(WEFT_SAMPLES "/" + name + ".weft"); }

/// Each element of row m is m % 5.
std::vector<float> run(Session& session, int64_t rows, int64_t pick) {
  const std::array<int64_t, 2> shape = {rows, 64};
  std::vector<float> x(rows * 64);
  for (size_t index = 0; index < x.size(); ++index) x[index] = static_cast<float>(index / 64 % 5);
  const std::array inputs = {TensorView{DType::F32, shape, x.data()},
                             TensorView{DType::I64, {}, &pick}};
  const TensorView y = session.run(inputs).front();
  const auto* first = static_cast<const float*>(y.data);
  return {first, first + y.shape[0] * y.shape[1]};
}

/// What rows.wir gives. Column j of its matrix sums to 63 + j % 3.
bool gives_rows(Session& session, int64_t rows, int64_t pick = 0) {
  std::vector<float> expected(rows * 48);
  for (size_t index = 0; index < expected.size(); ++index)
    expected[index] =
        static_cast<float>(index / 48 % 5 * (63 + index % 3)) + (pick == 0 ? 0.5F : -4);
  return run(session, rows, pick) == expected;
}

/// The megabytes by which the process grows in `count` rounds, after a tenth as many.
double growth(int count, const std::function<void(int)>& round) {
  const auto megabytes = [] {
    double pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    return pages * getpagesize() / (1 << 20);
  };
  for (int index = 0; index < count / 10; ++index) round(index);
  const double before = megabytes();
  for (int index = 0; index < count; ++index) round(index);
  return megabytes() - before;
}

void check_threads(const Model& model) {
  std::vector<std::future<int>> threads(8);
  for (int thread = 0; thread < std::ssize(threads); ++thread) {
    threads[thread] = std::async(std::launch::async, [&model, thread] {
      Session session(model, {.threads = 1 + thread % 3});
      int wrong = 0;
      for (int round = 0; round < 100; ++round)
        wrong += gives_rows(session, (round * 7 + thread) % 300, round % 2) ? 0 : 1;
      return wrong;
    });
  }
  for (std::future<int>& wrong : threads) CHECK(wrong.get() == 0);
}

void check_memory(const std::string& name) {
  int wrong = 0;
  Session session(load(name));
  CHECK(growth(100'000, [&](int round) { wrong += gives_rows(session, round * 7 % 41) ? 0 : 1; }) <
        2);
  CHECK(growth(1000, [&](int) {
          Session fresh(load(name));
          wrong += gives_rows(fresh, 3) ? 0 : 1;
        }) < 2);
  CHECK(wrong == 0);
}

TEST_CASE("eight threads with their own sessions share a model") {
  check_threads(load("rows.v1.cpu"));
}
TEST_CASE("eight threads share a GPU", "[vulkan]") { check_threads(load("rows.v1.vulkan")); }
TEST_CASE("memory stays flat", "[memory]") { check_memory("rows.v1.cpu"); }
TEST_CASE("memory stays flat with a GPU", "[.][memory][vulkan]") { check_memory("rows.v1.vulkan"); }

TEST_CASE("a session works after a refusal", "[vulkan]") {
  Session session(load(GENERATE("rows.v1.cpu", "rows.v1.vulkan")));
  REQUIRE(gives_rows(session, 4));
  const std::array<int64_t, 2> narrow = {4, 63};
  const std::vector<float> x(4 * 64);
  const int64_t pick = 0;
  const std::array inputs = {TensorView{DType::F32, narrow, x.data()},
                             TensorView{DType::I64, {}, &pick}};
  CHECK_THROWS_AS(session.run(inputs), Error);
  CHECK(gives_rows(session, 4));
  CHECK_THROWS_AS(run(session, 4, 2), Error);
  CHECK(gives_rows(session, 4));
}

TEST_CASE("a stored artifact takes a new weight") {
  const std::array<int64_t, 1> shape = {2};
  const std::array<float, 2> swapped = {-4, 0.5};
  Session old(load("rows.v1.cpu"));
  Session session(
      load("rows.v1.cpu").with_weights({{"bias", {DType::F32, shape, swapped.data()}}}));
  CHECK(run(session, 5, 0) == run(old, 5, 1));
}

TEST_CASE("two models live in one process, and one outlives the other") {
  std::optional<Session> rows(load("rows.v1.cpu"));
  Session loop(load("loop.v1.cpu"));
  std::vector<float> expected(128, 4);
  std::fill_n(expected.begin(), 64, 0);
  for (int round = 0; round < 2; ++round) {
    CHECK(gives_rows(*rows, 9));
    CHECK(run(loop, 9, 2) == expected);
    rows.emplace(load("rows.v1.cpu"));
  }
}

TEST_CASE("idle workers use no CPU") {
  Session session(load("rows.v1.cpu"), {.threads = 4});
  REQUIRE(gives_rows(session, 500));
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(std::chrono::milliseconds(300));
  CHECK(std::clock() - before < CLOCKS_PER_SEC / 100);
}

TEST_CASE("a forked child runs the sessions that it inherits, and new ones", "[fork]") {
  const Model model = load("rows.v1.cpu");
  std::optional<Session> used(std::in_place, model, SessionOptions{.threads = 3});
  std::optional<Session> unused(std::in_place, model, SessionOptions{.threads = 3});
  REQUIRE(gives_rows(*used, 500));
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    Session fresh(model, {.threads = 3});
    const bool is_right = gives_rows(*used, 700) && gives_rows(fresh, 700);
    used.reset();
    unused.reset();
    _exit(is_right ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
  CHECK(gives_rows(*used, 500));
}

}  // namespace
}  // namespace weft
