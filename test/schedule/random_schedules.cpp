/// Random legal schedules, and the passes after them, must keep a kernel's result.
#include <random>

#include "support.h"

namespace weft::schedule {
namespace {

using loop::LoopKind;
using loop::Scope;

const std::array<std::string_view, 4> kGraphs = {
    R"(func @matmul(%a: f32[5, 6], %b: f32[6, 7]) {
      %t: f32[5, 7] = contract [i, j] over [k < 6] tile [2, 4, 1] %a[i, k] * %b[k, j]
      %y: f32[5, 7] = map [i, j] max(%t[i, j], 1.0)
      return %y })",
    R"(func @stencil(%x: f32[8, 6]) {
      %t: f32[8, 6] = map [i, j] %x[i, j] * 2.0
      %u: f32[6, 6] = reduce add [i, j] over [k < 3] %t[i + k, j]
      %y: f32[6, 6] = map [i, j] %u[i, j] - %u[i, 5 - j]
      return %y })",
    R"(func @rows(%x: f32[$n, 9]) {
      %m: f32[$n] = reduce max [i] over [k < 9] %x[i, k]
      %d: f32[$n, 9] = map [i, j] %x[i, j] - %m[i]
      %y: f32[$n] = reduce add [i] over [k < 9] %d[i, k]
      return %y, %m })",
    R"(func @transpose(%x: f32[3, 4, 5]) {
      %t: f32[5, 3, 4] = map [i, j, k] %x[j, k, i] + 1.0
      %y: f32[4, 5] = reduce min [i, j] over [k < 3] %t[j, k, i]
      return %y })"};

class Mutator {
 public:
  Mutator(Schedule& schedule, std::mt19937& random) : schedule_(schedule), random_(random) {}

  void mutate() {
    const Buffer block = any(schedule_.blocks());
    const std::vector<Loop> loops = schedule_.loops(block);
    if (loops.empty()) return;
    const size_t depth = below(loops.size());
    const Loop& loop = loops[depth];
    const Formula formula = schedule_.formula(block);
    std::vector<size_t> order(block.rank());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random_);
    const auto any_loop = [&] {
      const std::vector<Loop> others = schedule_.loops(any(schedule_.blocks()));
      return others.empty() ? loop : any(others);
    };
    const std::vector<std::function<void()>> steps = {
        [&] { schedule_.split(loop, below(4) + 1); },
        [&] { schedule_.fuse({loop, loops[(depth + 1) % loops.size()]}); },
        [&] { schedule_.reorder({any(loops), loop}); },
        [&] { schedule_.compute_at(block, any_loop()); },
        [&] { schedule_.compute_at(block, any_loop()); },
        [&] { schedule_.compute_at(block, any_loop()); },
        [&] { schedule_.compute_inline(block); },
        [&] {
          schedule_.cache_read(block, below(2), any(std::vector{Scope::Local, Scope::Shared}));
        },
        [&] { schedule_.cache_write(block); },
        [&] { schedule_.rfactor(block, below(3) + 2); },
        [&] {
          schedule_.pad(block, mapped(formula.all_axes(),
                                      [&](const Axis&) -> int64_t { return below(3) + 1; }));
        },
        [&] { schedule_.transform_layout(block, order); },
        [&] { schedule_.set_scope(block, any(std::vector{Scope::Local, Scope::Shared})); },
        [&] { schedule_.prefetch(any(schedule_.kernel().inputs), loop); },
        [&] { schedule_.prefetch_epilogue(schedule_.kernel().outputs.front(), loop); },
        [&] { schedule_.pipeline(loop); },
        [&] { schedule_.vectorize(loops.back()); },
        [&] { schedule_.unroll(loop); },
        [&] { schedule_.parallel(loops.front()); },
        [&] { schedule_.bind(loop, LoopKind::Thread, below(2)); },
        [&] { tile(block, loops); }};
    any(steps)();
  }

 private:
  void tile(const Buffer& block, const std::vector<Loop>& loops) {
    const auto shape = schedule_.formula(block).tile;
    if (!shape || loops.size() != 3) return;
    const SplitLoops m = schedule_.split(loops[0], shape->m);
    const SplitLoops n = schedule_.split(loops[1], shape->n);
    const SplitLoops k = schedule_.split(loops[2], shape->k);
    std::vector<Loop> outer = {m.outer, n.outer, k.outer};
    std::ranges::shuffle(outer, random_);
    schedule_.reorder(concatenated(outer, {m.inner, n.inner, k.inner}));
    schedule_.tensorize(block);
  }

  int64_t below(size_t count) { return static_cast<int64_t>(random_() % count); }
  template <class Item>
  Item any(const std::vector<Item>& items) {
    return items[below(items.size())];
  }

  Schedule& schedule_;
  std::mt19937& random_;
};

/// Nothing if the back end refuses the kernel.
std::optional<std::vector<loop::Elements>> run_compiled(const loop::Kernel& kernel,
                                                        const driver::Options& options) {
  std::optional<Session> session;
  try {
    session.emplace(driver::compile_and_load(kernel, options));
  } catch (const Error& refusal) {
    CHECK_THAT(refusal.what(), ContainsSubstring("a GPU needs a small constant") ||
                                   ContainsSubstring("a CPU runs threads"));
    return std::nullopt;
  }
  const auto bytes = mapped(sample_inputs(kernel), graph::constant_of);
  const auto shapes = mapped(kernel.inputs, [](const Buffer& input) {
    return mapped(input.shape(),
                  [](const Expr& extent) { return extent.as_integer().value_or(3); });
  });
  std::vector<TensorView> inputs;
  inputs.reserve(shapes.size());
  for (const auto& shape : shapes)
    inputs.push_back({DType::F32, shape, bytes[inputs.size()].bytes.data()});
  return mapped(session->run(inputs), [](const TensorView& output) {
    return mapped(elements_of<float>(output),
                  [](float value) { return Scalar::of_real(DType::F32, value); });
  });
}

TEST_CASE("random schedules agree with the interpreter, through every pass and after replay") {
  std::map<std::string, int> accepted;
  for (int seed = 0; seed < 1500; ++seed) {
    std::mt19937 random(seed);
    const loop::Kernel fresh =
        graph::lower_to_loops(graph::parse(kGraphs[seed % kGraphs.size()]).main());
    const auto expected = interpret_on_samples(fresh);
    loop::Kernel kernel = fresh;
    Schedule schedule(kernel);
    for (int attempt = 0; attempt < 12 && !schedule.blocks().empty(); ++attempt) {
      try {
        Mutator(schedule, random).mutate();
      } catch (const Error& refusal) {
        INFO(refusal.what());
        CHECK(std::string_view(refusal.what()).starts_with("cannot "));
      }
    }
    for (const std::string& step : schedule.steps()) ++accepted[step.substr(0, step.find('('))];
    const std::string trace = print_trace(schedule);
    INFO("seed " << seed << "\n" << trace << loop::print(kernel));

    loop::Kernel replayed = fresh;
    Schedule again(replayed);
    parse_traces(trace).at(fresh.name)(again);
    CHECK(loop::print(replayed) == loop::print(kernel));

    CHECK((interpret_on_samples(kernel) == expected));
    const driver::Options options = options_for(random() % 2 == 0 ? "cpu" : "native");
    if (seed % 5 == 0) {
      if (const auto compiled = run_compiled(kernel, options)) {
        ++accepted[options.target.is_gpu() ? "compiled for Vulkan" : "compiled for the CPU"];
        CHECK((*compiled == expected));
      }
    }
    for (const auto& pass : driver::loop_passes(options.target)) {
      if (pass.name != "schedule") pass.run(kernel);
    }
    INFO(loop::print(kernel));
    CHECK_NOTHROW(loop::verify(kernel));
    CHECK((interpret_on_samples(kernel) == expected));
  }
  for (const char* primitive : {"split",
                                "fuse",
                                "reorder",
                                "compute_at",
                                "compute_inline",
                                "cache_read",
                                "cache_write",
                                "rfactor",
                                "pad",
                                "transform_layout",
                                "set_scope",
                                "prefetch",
                                "pipeline",
                                "vectorize",
                                "unroll",
                                "parallel",
                                "bind",
                                "tensorize",
                                "compiled for Vulkan",
                                "compiled for the CPU"}) {
    INFO(primitive);
    CHECK(accepted[primitive] >= 20);
  }
}

}  // namespace
}  // namespace weft::schedule
