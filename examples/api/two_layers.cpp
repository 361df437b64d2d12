/// Builds a two-layer network in code, with its first layer on a GPU, and runs it.
#include "weft/compiler.h"

using namespace weft;

int main() try {
  graph::Builder builder;
  const auto dense = [&](const Buffer& x, const std::vector<int64_t>& shape,
                         const std::vector<float>& weights) {
    return graph::matmul(builder, x, builder.constant(shape, weights));
  };
  const Buffer x = builder.parameter("x", DType::F32, {Expr::symbol("batch"), 2});
  const Buffer sums = dense(x, {2, 3}, {1, -1, 2, 0, 1, -3});
  const Buffer hidden = builder.map(
      sums.shape(), [&](const graph::Indices& i) { return max(sums(i), constant(DType::F32, 0)); });
  const Buffer y = dense(builder.on_device(hidden, VirtualDevice::vulkan()), {3, 1}, {1, 10, 100});

  const Model model = driver::compile_and_load(builder.finish({{y, "y"}}));
  const std::vector<int64_t> shape = {2, 2};
  const std::vector<float> values = {1, 2, 3, 1};
  const TensorView input{DType::F32, shape, values.data()};
  Session session(model);
  const auto* output = static_cast<const float*>(session.run({&input, 1})[0].data);
  fmt::println("x on {}, y on {}: {} {}", model.inputs()[0].device, model.outputs()[0].device,
               output[0], output[1]);
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
