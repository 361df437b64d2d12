/// The com.microsoft operators that ONNX Runtime's optimisers leave in published models.
#include "onnx/node.h"

namespace weft::onnx_import {
namespace {

using graph::elementwise;

Buffer sum_of(Node& node, const std::vector<size_t>& inputs) {
  Buffer sum = widen(node.graph, node.input(inputs.front()));
  for (size_t index = 1; index < inputs.size(); ++index) {
    if (node.has_input(inputs[index])) sum = graph::add(node.graph, sum, node.input(inputs[index]));
  }
  return sum;
}

Importer biased_gelu(bool by_tanh) {
  return [=](Node& node) {
    const Buffer result = elementwise(node.graph, {sum_of(node, {0, 1})},
                                      [&](const Elements& e) { return gelu(e[0], by_tanh); });
    return graph::convert(node.graph, result, node.input(0).type());
  };
}

/// Divides by the root of the mean square, and multiplies by input `gain`.
Buffer normalize(Node& node, const Buffer& x, int64_t axis, size_t gain, double epsilon) {
  const Buffer squares =
      graph::mean(node.graph, x, axis_range(axis, x.rank()), [](const Expr& e) { return e * e; });
  const Buffer scale = elementwise(node.graph, {squares}, [&](const Elements& e) {
    return like(e[0], 1) / call(Op::Sqrt, e[0] + like(e[0], node.real("epsilon", epsilon)));
  });
  return elementwise(node.graph, {x, scale, node.input(gain)},
                     [](const Elements& e) { return e[0] * e[1] * e[2]; });
}

Importer skip_normalization(bool centres) {
  return [=](Node& node) {
    const DType type = node.input(0).type();
    const Buffer sum = sum_of(node, {0, 1, centres ? 4U : 3U});
    const int64_t axis = normalize_axis(-1, sum.rank());
    Buffer x = centres ? elementwise(node.graph, {sum, graph::mean(node.graph, sum, {axis})},
                                     [](const Elements& e) { return e[0] - e[1]; })
                       : sum;
    x = normalize(node, x, axis, 2, 1e-12F);
    if (centres && node.has_input(3)) x = graph::add(node.graph, x, node.input(3));
    return std::vector{graph::convert(node.graph, x, type), Buffer(), Buffer(),
                       graph::convert(node.graph, sum, type)};
  };
}

}  // namespace

void add_microsoft_operators(OperatorTable& table) {
  table["com.microsoft.Gelu"] = biased_gelu(false);
  table["com.microsoft.BiasGelu"] = biased_gelu(false);
  table["com.microsoft.FastGelu"] = biased_gelu(true);
  table["com.microsoft.QuickGelu"] = [](Node& node) {
    return elementwise(node.graph, {node.input(0)}, [&](const Elements& e) {
      return e[0] * sigmoid(e[0] * like(e[0], node.real("alpha", 1.702F)));
    });
  };
  table["com.microsoft.SkipLayerNormalization"] = skip_normalization(true);
  table["com.microsoft.SkipSimplifiedLayerNormalization"] = skip_normalization(false);
  // ONNX Runtime registers this one in the default domain.
  table["SimplifiedLayerNormalization"] = [](Node& node) {
    const Buffer x = widen(node.graph, node.input(0));
    return graph::convert(
        node.graph,
        normalize(node, x, normalize_axis(node.integer("axis", -1), x.rank()), 1, 1e-5F),
        node.input(1).type());
  };
}

}  // namespace weft::onnx_import
