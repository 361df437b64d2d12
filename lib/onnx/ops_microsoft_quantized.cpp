/// The com.microsoft operators that ONNX Runtime's quantisers write.
#include "arith/simplify.h"
#include "onnx/quantized.h"

namespace weft::onnx_import {
namespace {

using graph::widened;

/// Element `at` of rows whose last axis has several elements in each byte.
Expr unpacked(const Buffer& bytes, Indices at, int64_t bits) {
  const Expr index = std::exchange(at.back(), at.back() / (8 / bits));
  return cast(DType::F32, bit_field(bytes(at), index % (8 / bits), bits));
}

/// Weights [N, K] of a few bits each, with a scale and zero point for each block of K.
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
  const Buffer packed = rows(1, blocks * block * bits / 8);
  const Buffer scales = rows(2, blocks);
  const Buffer zeros =
      node.has_input(3)
          ? rows(3, is_float(node.input(3).type()) ? blocks : ceil_div(blocks * bits, 8))
          : Buffer();
  const Buffer weights = node.graph.map({depth, columns}, [&](const Indices& i) {
    const Indices at = {i[1], i[0] / block};
    const Expr value = unpacked(packed, {i[1], i[0]}, bits);
    const Expr scale = widened(scales(at));
    // A power of two times the scale is exact, so this rounds as the general form does.
    if (!zeros) return Expr::make(Op::Fma, {value, scale, scale * like(scale, -(1 << (bits - 1)))});
    return (value - (is_float(zeros.type()) ? widened(zeros(at)) : unpacked(zeros, at, bits))) *
           scale;
  });
  Buffer sums = graph::matmul(node.graph, widen(node.graph, node.input(0)), weights);
  if (node.has_input(5)) sums = graph::add(node.graph, sums, node.input(5));
  return graph::convert(node.graph, sums, node.input(0).type());
}

/// Rows of an embedding table [rows, width] that is quantised in blocks of its width.
Outputs import_gather_block_quantized(Node& node) {
  const Buffer& table = node.input(0, 2);
  const Buffer& indices = node.input(1);
  const int64_t bits = node.integer("bits", 4);
  const int64_t block = node.integer("block_size", 128);
  if (normalize_axis(node.integer("gather_axis", 0), 2) != 0 ||
      normalize_axis(node.integer("quantize_axis", 1), 2) != 1)
    fail("only rows that are quantised along their width can be gathered");
  if ((bits != 4 && bits != 8) || block < 1)
    fail("{} bits in blocks of {} are not supported", bits, block);
  require_elements(node, table.shape()[0], indices);
  const bool has_nibbles = node.scope.holds_nibbles(table);
  const Expr width = table.shape()[1] * (has_nibbles ? 1 : 8 / bits);
  const Expr blocks = simplify(ceil_div(width, block));
  const Buffer scales = node.input(2, Shape{table.shape()[0], blocks});
  if (node.has_input(3))
    node.input(3, Shape{table.shape()[0], has_nibbles ? blocks : ceil_div(blocks, 8 / bits)});
  const Buffer floats = has_nibbles ? dequantize(node, {0, 2, 3, 1, block}) : Buffer();
  return node.graph.map(concatenated(indices.shape(), {width}), [&](const Indices& i) {
    const Expr row = checked_index(node, indices({i.begin(), i.end() - 1}), table.shape()[0]);
    if (has_nibbles) return cast(scales.type(), floats({row, i.back()}));
    const Indices at = {row, i.back() / block};
    const Expr zero = node.has_input(3) ? unpacked(node.input(3), at, bits)
                                        : constant(DType::F32, 1 << (bits - 1));
    return cast(scales.type(),
                (unpacked(table, {row, i.back()}, bits) - zero) * widened(scales(at)));
  });
}

/// The input with the given number, whose scale and zero point follow it.
Buffer operand(Node& node, size_t input, int64_t axis = 1) {
  return dequantize(node, {input, input + 1, input + 2, axis});
}

/// Quantises by the input with the given number and the next.
Buffer requantize(Node& node, const Buffer& x, size_t scale, DType type) {
  const Expr zero = node.has_input(scale + 1) ? node.scalar(scale + 1) : constant(type, 0);
  return graph::elementwise(node.graph, {x}, [&](const Elements& e) {
    return quantized(e[0] / node.scalar(scale), zero);
  });
}

/// An elementwise operator on `count` quantised operands.
Importer linear(size_t count, const std::function<Expr(Node&, const Elements&)>& function) {
  return [=](Node& node) {
    const auto operands =
        mapped(axis_range(0, count), [&](size_t index) { return operand(node, 3 * index); });
    const Buffer result = graph::elementwise(node.graph, operands,
                                             [&](const Elements& e) { return function(node, e); });
    return requantize(node, result, 3 * count, node.input(0).type());
  };
}

Outputs import_gemm(Node& node) {
  const auto matrix = [&](size_t input, std::string_view transposed) {
    const bool turns = node.integer(transposed, 0) != 0;
    node.input(input, 2);
    return graph::move_axis(node.graph, operand(node, input, turns ? 0 : 1), turns ? 1 : 0, 0);
  };
  const Buffer sums = graph::matmul(node.graph, matrix(0, "transA"), matrix(3, "transB"));
  const Buffer bias =
      node.has_input(6) ? node.input(6) : graph::filled(node.graph, {}, constant(DType::I32, 0));
  const Buffer result =
      graph::elementwise(node.graph, {sums, bias, node.input(4)}, [&](const Elements& e) {
        return (e[0] + cast(DType::F32, e[1]) * (node.scalar(1) * e[2])) *
               like(e[0], node.real("alpha", 1));
      });
  return node.has_input(7) ? requantize(node, result, 7, node.input(0).type()) : result;
}

}  // namespace

void add_microsoft_quantized_operators(OperatorTable& table) {
  table["com.microsoft.MatMulNBits"] = import_matmul_n_bits;
  table["com.microsoft.GatherBlockQuantized"] = import_gather_block_quantized;
  table["com.microsoft.QGemm"] = import_gemm;
  table["com.microsoft.QLinearAdd"] =
      linear(2, [](Node&, const Elements& e) { return e[0] + e[1]; });
  table["com.microsoft.QLinearMul"] =
      linear(2, [](Node&, const Elements& e) { return e[0] * e[1]; });
  table["com.microsoft.QLinearSigmoid"] =
      linear(1, [](Node&, const Elements& e) { return sigmoid(e[0]); });
  table["com.microsoft.QLinearLeakyRelu"] = linear(1, [](Node& node, const Elements& e) {
    return select(lt(e[0], like(e[0], 0)), e[0] * like(e[0], node.real("alpha", 0.01F)), e[0]);
  });
  table["com.microsoft.QLinearGlobalAveragePool"] = [](Node& node) {
    const size_t last = node.integer("channels_last", 0) != 0 ? 1 : 0;
    const auto axes = axis_range(2 - last, std::max<size_t>(node.input(0).rank(), 1) - last);
    return requantize(node, graph::mean(node.graph, operand(node, 0), axes), 3,
                      node.input(0).type());
  };
  table["com.microsoft.QLinearConcat"] = [](Node& node) {
    std::vector parts = {operand(node, 2)};
    while (node.has_input(2 + 3 * parts.size()))
      parts.push_back(operand(node, 2 + 3 * parts.size()));
    const int64_t axis = normalize_axis(node.attribute<int64_t>("axis"), parts[0].rank());
    return requantize(node, graph::concatenate(node.graph, parts, axis), 0, node.input(2).type());
  };
}

}  // namespace weft::onnx_import
