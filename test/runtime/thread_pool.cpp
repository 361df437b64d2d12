#include "runtime/cpu/thread_pool.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <sched.h>

#include <algorithm>

namespace weft {
namespace {

TEST_CASE("the thread pool runs every task once") {
  cpu::ThreadPool pool(GENERATE(1, 2, 7));
  for (const int64_t tasks : {0, 1, 3, 1000}) {
    std::vector<int> counts(tasks);
    for (int round = 0; round < 50; ++round) {
      pool.run(tasks, [&](int64_t begin, int64_t end, int) {
        for (int64_t task = begin; task < end; ++task) ++counts[task];
      });
    }
    CHECK(std::ranges::count(counts, 50) == tasks);
  }
}

TEST_CASE("the default thread count follows the affinity mask") {
  int count = 0;
  std::thread([&] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    if (sched_setaffinity(0, sizeof one, &one) == 0) count = cpu::available_cpus();
  }).join();
  CHECK(count == 1);
}

}  // namespace
}  // namespace weft
