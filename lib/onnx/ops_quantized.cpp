/// Operators on quantised tensors. Products of them are summed exactly, in int32.
#include "onnx/quantized.h"
#include "onnx/window.h"

namespace weft::onnx_import {
namespace {

using graph::elementwise;

/// A scale or zero point, shaped to broadcast against `x`: whole, along an axis, or in blocks of
/// one.
Buffer parameter(Node& node, size_t input, const Buffer& x, int64_t given_axis, int64_t block = 0) {
  const Buffer& values = node.input(input);
  if (product(values.shape()) == 1) return graph::reshape(node.graph, values, {});
  const int64_t axis = normalize_axis(given_axis, x.rank());
  if (block <= 0) {
    if (values.rank() > 1) return values;
    Shape shape(x.rank() - axis, 1);
    shape[0] = x.shape()[axis];
    return graph::reshape(node.graph, values, shape);
  }
  Shape shape = x.shape();
  shape[axis] = ceil_div(shape[axis], block);
  node.input(input, shape);
  return node.graph.map(x.shape(), [&](Indices i) {
    i[axis] = i[axis] / block;
    return values(i);
  });
}

/// An input less its zero point, as int32.
Buffer centred(Node& node, size_t input, size_t zero, int64_t axis) {
  return dequantize(node, {input, {}, zero, axis});
}

/// Puts 4-bit values into bytes again, in pairs along an axis, and returns a map that reads them.
Buffer through_pairs(Node& node, const Buffer& x, int64_t axis) {
  const Expr offset = constant(DType::I32, is_signed_integer(x.type()) ? 8 : 0);
  Shape shape = x.shape();
  shape[axis] = ceil_div(shape[axis], 2);
  const Buffer pairs = node.graph.map(shape, [&](const Indices& i) {
    const auto nibble = [&](int64_t which) {
      Indices at = i;
      at[axis] = min(i[axis] * 2 + which, x.shape()[axis] - 1);
      return cast(DType::I32, x(at)) + offset;
    };
    return cast(DType::U8, nibble(0) + nibble(1) * like(offset, 16));
  });
  return node.graph.map(x.shape(), [&](Indices i) {
    const Expr index = std::exchange(i[axis], i[axis] / 2);
    return bit_field(pairs(i), index % 2, 4) - offset;
  });
}

Outputs import_quantize(Node& node) {
  const Buffer& x = node.input(0);
  const auto along = [&](size_t input) {
    return parameter(node, input, x, node.integer("axis", 1), node.integer("block_size", 0));
  };
  const DType type = node.has_input(2) ? node.input(2).type()
                     : node.integer("output_dtype", 0) != 0
                         ? dtype_from_onnx(node.integer("output_dtype", 0))
                         : DType::U8;
  const DType precision = node.integer("precision", 0) != 0
                              ? dtype_from_onnx(node.integer("precision", 0))
                          : is_float(node.input(1).type()) ? node.input(1).type()
                                                           : DType::F32;
  const Buffer zero =
      node.has_input(2) ? along(2) : graph::filled(node.graph, {}, constant(type, 0));
  return elementwise(node.graph, {x, along(1), zero}, [&](const Elements& e) {
    const auto rounded = [&](const Expr& value) { return graph::widened(cast(precision, value)); };
    Expr value = quantized(rounded(rounded(e[0]) / rounded(e[1])), e[2]);
    if (!node.has_input(2) || !node.scope.holds_nibbles(node.input(2))) return value;
    const double least = is_signed_integer(type) ? -8 : 0;
    return clamp(value, like(value, least), like(value, least + 15));
  });
}

Outputs import_dequantize(Node& node) {
  const Buffer scaled =
      dequantize(node, {0, 1, 2, node.integer("axis", 1), node.integer("block_size", 0)});
  return graph::convert(node.graph, scaled,
                        node.integer("output_dtype", 0) != 0
                            ? dtype_from_onnx(node.integer("output_dtype", 0))
                            : node.input(1).type());
}

/// Scales sums by those of both operands, and quantises them by inputs 6 and 7.
Buffer requantized(Node& node, const Buffer& sums, const Buffer& left_scale,
                   const Buffer& right_scale) {
  const Buffer scale =
      elementwise(node.graph, {widen(node.graph, left_scale), widen(node.graph, right_scale)},
                  [&](const Elements& e) { return e[0] * e[1] / graph::widened(node.scalar(6)); });
  return elementwise(node.graph, {sums, scale}, [&](const Elements& e) {
    return quantized(cast(e[1].type(), e[0]) * e[1], node.scalar(7));
  });
}

}  // namespace

Buffer dequantize(Node& node, const QuantizedInput& input) {
  Buffer x = node.input(input.values);
  // Weights are summed along their blocks, or else across the axis of their scales.
  if (node.scope.holds_nibbles(x) && x.rank() > 1) {
    const int64_t axis = normalize_axis(input.axis, x.rank());
    x = through_pairs(node, x, input.block > 0 ? axis : axis == 0 ? 1 : 0);
  }
  const auto along = [&](size_t number) {
    return parameter(node, number, x, input.axis, input.block);
  };
  std::vector operands = {x, node.has_input(input.zero)
                                 ? along(input.zero)
                                 : graph::filled(node.graph, {}, constant(x.type(), 0))};
  if (input.scale) operands.push_back(widen(node.graph, along(*input.scale)));
  return elementwise(node.graph, operands, [&](const Elements& e) {
    const Expr value = cast(DType::I32, e[0]) - cast(DType::I32, e[1]);
    return input.scale ? cast(e[2].type(), value) * e[2] : value;
  });
}

Expr quantized(const Expr& x, const Expr& zero) {
  return cast(zero.type(), call(Op::Round, x) + cast(x.type(), zero));
}

Expr bit_field(const Expr& byte, const Expr& number, int64_t bits) {
  const Expr shifted =
      Expr::make(Op::Shr, {cast(DType::I32, byte), cast(DType::I32, number * bits)});
  return shifted & like(shifted, (1 << bits) - 1);
}

void add_quantized_operators(OperatorTable& table) {
  table["QuantizeLinear"] = import_quantize;
  table["DequantizeLinear"] = import_dequantize;
  table["MatMulInteger"] = [](Node& node) {
    return graph::matmul(node.graph, centred(node, 0, 2, -2), centred(node, 1, 3, -1));
  };
  table["ConvInteger"] = [](Node& node) {
    return convolve(node, centred(node, 0, 2, 1), centred(node, 1, 3, 0));
  };
  table["QLinearMatMul"] = [](Node& node) {
    const Buffer sums = graph::matmul(node.graph, centred(node, 0, 2, -2), centred(node, 3, 5, -1));
    return requantized(node, sums, parameter(node, 1, sums, -2), parameter(node, 4, sums, -1));
  };
  table["QLinearConv"] = [](Node& node) {
    const Buffer sums =
        add_bias(node, convolve(node, centred(node, 0, 2, 1), centred(node, 3, 5, 0)), 8);
    return requantized(node, sums, parameter(node, 1, sums, 1), parameter(node, 4, sums, 1));
  };
}

}  // namespace weft::onnx_import
