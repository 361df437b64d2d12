/// The buffer-axis passes on random accesses, against the bounds-checking interpreter.
#include <random>

#include "support.h"

namespace weft::loop {
namespace {

/// Rounds that each fill a stretch of scratch, and read it or what an earlier round left.
std::string random_kernel(std::mt19937& random) {
  const auto below = [&](int count) { return static_cast<int>(random() % count); };
  const auto any = [&](const std::vector<std::string>& texts) {
    return texts[below(static_cast<int>(texts.size()))];
  };
  const int width = below(4) + 1;
  const std::string start = fmt::format(
      "{} + {}", any({"0", "r", "r * 2", "r * 4", "24 - r", "r % 3", "r / 2"}), below(5));
  const std::string row = any({"0", "r", "5", "r % 2"});
  const auto position = [&] {
    return fmt::format("{} + {}", start,
                       any({"i", fmt::format("{} - i", width - 1), "i / 2", "0",
                            fmt::format("(i + 1) % {}", width), "i - 1", "i - 2"}));
  };
  const std::string allocation = "allocate %t: f32[6, 40] local";
  const bool lasts = below(3) > 0;
  const std::string prologue =
      lasts && below(2) == 0
          ? fmt::format("for i < {} {{ %t[{}, i] = 7.0 }}", below(6) + 1, any({"0", "5"}))
          : "";
  return fmt::format(R"(kernel @k(%x: f32[6, 4]) -> (%y: f32[6, {0}]) {{ {1} {2}
    for r < 6 {{ {3}
      for i < {0} {{ %t[{4}, {5} + i] = %x[r, i] }}
      for i < {0} {{ %y[r, i] = %t[{4}, {6}] + if({7} <= r, %t[{4}, {8}], 0.0) }}
    }} }})",
                     width, lasts ? allocation : "", prologue, lasts ? "" : allocation, row, start,
                     position(), below(4), position());
}

TEST_CASE("the buffer-axis passes keep the result of random kernels") {
  std::mt19937 random(0);
  std::array<int, 3> shrunk = {};
  for (int trial = 0; trial < 4000; ++trial) {
    Kernel kernel = parse(random_kernel(random)).front();
    std::vector<Elements> expected;
    try {
      expected = interpret_on_samples(kernel);
    } catch (const Error&) {
      continue;  // It reads what it never wrote.
    }
    size_t number = 0;
    for (const auto& pass : {update_buffer_axes, resize_buffers, fold_buffers}) {
      const std::string before = print(kernel);
      pass(kernel);
      INFO(before << print(kernel));
      REQUIRE((interpret_on_samples(kernel) == expected));
      shrunk[number++] += print(kernel) != before ? 1 : 0;
    }
  }
  for (const int count : shrunk) CHECK(count >= 100);
}

}  // namespace
}  // namespace weft::loop
