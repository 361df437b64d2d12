/// Lowers a graph one step at a time, with a pass and a schedule of one's own.
#include "weft/compiler.h"

using namespace weft;

namespace {

/// A pass is a function. This one turns a division by two into a product.
void halve_by_multiplying(graph::Function& function) {
  for (graph::Binding& binding : function.body) {
    if (binding.formula() == nullptr) continue;
    binding.formula()->value = rewrite(binding.formula()->value, [](const Expr& node) {
      const bool halves = node.is(Op::Div) && node.arg(1) == constant(DType::F32, 2);
      return halves ? node.arg(0) * constant(DType::F32, 0.5) : node;
    });
  }
}

void schedule_by_hand(schedule::Schedule& schedule) {
  const std::vector<schedule::Loop> loops = schedule.loops(schedule.blocks().front());
  const auto [rounds, lanes] = schedule.split(loops[1], 8);
  schedule.vectorize(lanes);
  schedule.parallel(loops[0]);
  fmt::print("{}", print_trace(schedule));
}

}  // namespace

int main() try {
  graph::Module module = graph::parse(R"(func @main(%x: f32[2, 20]) {
    %half: f32[2, 20] = map [i, j] %x[i, j] / 2.0
    %y: f32[2, 20] = map [i, j] %half[i, j] + 1.0
    return %y })");
  driver::Options options;
  halve_by_multiplying(module.main());
  graph::inline_maps(module.main(), options.target);  // Any built-in pass can be called by itself.
  driver::optimize(module, options);

  loop::Kernel kernel = driver::lower_kernels(module, options).front().kernel;
  options.schedules[kernel.name] = schedule_by_hand;
  for (const auto& pass : driver::loop_passes(options.target, options)) pass.run(kernel);
  fmt::print("{}", loop::print(kernel));

  Session session(driver::compile_and_load(module, options));
  const std::vector<int64_t> shape = {2, 20};
  const std::vector<float> values(40, 5);
  const TensorView input{DType::F32, shape, values.data()};
  fmt::println("y[1, 19] = {}", static_cast<const float*>(session.run({&input, 1})[0].data)[39]);
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
