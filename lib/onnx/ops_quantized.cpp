/// Operators on quantised tensors. Products of them are summed exactly, in int32.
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
Buffer centred(Node& node, size_t input, size_t zero, int64_t axis, int64_t block = 0) {
  Buffer x = graph::convert(node.graph, node.input(input), DType::I32);
  if (!node.has_input(zero)) return x;
  return elementwise(node.graph, {x, parameter(node, zero, x, axis, block)},
                     [](const Elements& e) { return e[0] - cast(DType::I32, e[1]); });
}

/// Rounds to even, adds the zero point and saturates.
Expr quantized(const Expr& x, const Expr& zero) {
  return cast(zero.type(), call(Op::Round, x) + cast(x.type(), zero));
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
    return quantized(rounded(rounded(e[0]) / rounded(e[1])), e[2]);
  });
}

Outputs import_dequantize(Node& node) {
  const int64_t axis = node.integer("axis", 1);
  const int64_t block = node.integer("block_size", 0);
  const Buffer x = centred(node, 0, 2, axis, block);
  const Buffer scaled =
      elementwise(node.graph, {x, widen(node.graph, parameter(node, 1, x, axis, block))},
                  [](const Elements& e) { return cast(e[1].type(), e[0]) * e[1]; });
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

/// Weights [N, K] of a few bits each, low bits first, with a scale and zero point for each block of
/// K.
Outputs import_matmul_n_bits(Node& node) {
  const int64_t depth = node.attribute<int64_t>("K");
  const int64_t columns = node.attribute<int64_t>("N");
  const int64_t bits = node.integer("bits", 4);
  const int64_t block = node.attribute<int64_t>("block_size");
  if (!contains(std::array{2, 4, 8}, bits) || block < 16 || block % 16 != 0 || block > kMaxExtent)
    fail("{} bits in blocks of {} are not supported", bits, block);
  if (node.has_input(4)) fail("group indices are not supported");
  const int64_t blocks = ceil_div(depth, block);
  const auto rows = [&](size_t input, int64_t length) {
    return graph::reshape(node.graph, node.input(input), {columns, length});
  };
  const auto unpacked = [&](const Buffer& bytes, const Expr& row, const Expr& index) {
    const Expr shifted = Expr::make(Op::Shr, {cast(DType::I32, bytes({row, index / (8 / bits)})),
                                              cast(DType::I32, index % (8 / bits) * bits)});
    return cast(DType::F32, shifted & like(shifted, (1 << bits) - 1));
  };
  const Buffer packed = rows(1, blocks * block * bits / 8);
  const Buffer scales = rows(2, blocks);
  const Buffer zeros =
      node.has_input(3)
          ? rows(3, is_float(node.input(3).type()) ? blocks : ceil_div(blocks * bits, 8))
          : Buffer();
  const Buffer weights = node.graph.map({depth, columns}, [&](const Indices& i) {
    const Indices at = {i[1], i[0] / block};
    const Expr zero = !zeros                   ? constant(DType::F32, 1 << (bits - 1))
                      : is_float(zeros.type()) ? graph::widened(zeros(at))
                                               : unpacked(zeros, at[0], at[1]);
    return (unpacked(packed, i[1], i[0]) - zero) * graph::widened(scales(at));
  });
  Buffer sums = graph::matmul(node.graph, widen(node.graph, node.input(0)), weights);
  if (node.has_input(5))
    sums = elementwise(node.graph, {sums, node.input(5)},
                       [](const Elements& e) { return e[0] + e[1]; });
  return graph::convert(node.graph, sums, node.input(0).type());
}

}  // namespace

void add_quantized_operators(OperatorTable& table) {
  table["com.microsoft.MatMulNBits"] = import_matmul_n_bits;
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
