/// Einsum, determinants and Fourier transforms.
#include <numbers>

#include "graph/routines.h"
#include "onnx/node.h"

namespace weft::onnx_import {
namespace {

/// A tensor with a letter for each axis. The axes of an ellipsis get the characters 1, 2 and so on,
/// from its end.
struct Labelled {
  Buffer tensor;
  std::string labels;
};

std::string expand_ellipsis(std::string term, size_t count) {
  std::string labels;
  for (size_t axis = count; axis > 0; --axis) labels += static_cast<char>(axis);
  const size_t dots = term.find("...");
  return dots == std::string::npos ? term : term.replace(dots, 3, labels);
}

/// Multiplies one or two operands, and sums over all labels but those kept.
Labelled combine(Node& node, const std::vector<Labelled>& operands, const std::string& kept,
                 const std::map<char, Expr>& extents) {
  std::string summed;
  for (const Labelled& operand : operands) {
    for (const char label : operand.labels) {
      if (!contains(kept + summed, label)) summed += label;
    }
  }
  const auto shape_of = [&](const std::string& labels) {
    return mapped(labels, [&](char label) { return extents.at(label); });
  };
  const auto term = [&](const Indices& i, const Indices& k) {
    const Elements factors = mapped(operands, [&](const Labelled& operand) {
      const Indices at = mapped(operand.labels, [&](char label) {
        return concatenated(i, k)[(kept + summed).find(label)];
      });
      return operand.tensor(graph::broadcast_indices(operand.tensor.shape(), at));
    });
    return factors.size() == 1 ? factors[0] : factors[0] * factors[1];
  };
  if (summed.empty())
    return {node.graph.map(shape_of(kept), [&](const Indices& i) { return term(i, {}); }), kept};
  return {operands.size() == 2 ? node.graph.contract(shape_of(kept), shape_of(summed), term)
                               : node.graph.reduce(Op::Add, shape_of(kept), shape_of(summed), term),
          kept};
}

Outputs import_einsum(Node& node) {
  std::string equation = node.attribute<std::string>("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const auto is_label = [](unsigned char c) { return std::isalpha(c) != 0 || c <= 16; };
  std::vector<Labelled> operands;
  std::map<char, Expr> extents;
  std::string all;
  std::string rest = equation.substr(0, arrow) + ",";
  size_t broadcast = 0;
  for (const Buffer& input : node.inputs()) {
    const std::string term = rest.substr(0, rest.find(','));
    rest.erase(0, term.size() + 1);
    const size_t unnamed = term.find("...") == std::string::npos
                               ? 0
                               : std::max(input.rank() + 3, term.size()) - term.size();
    const std::string labels =
        operands.emplace_back(widen(node.graph, input), expand_ellipsis(term, unnamed)).labels;
    if (labels.size() != input.rank() || !std::ranges::all_of(labels, is_label))
      fail("the term '{}' does not fit shape {}", term, input.shape());
    for (size_t axis = 0; axis < labels.size(); ++axis) {
      Expr& extent = extents.try_emplace(labels[axis], 1).first->second;
      extent = graph::broadcast_shape(node.graph, {{extent}, {input.shape()[axis]}}).front();
    }
    broadcast = std::max(broadcast, unnamed);
    all += labels;
  }
  std::string output =
      expand_ellipsis(arrow == std::string::npos ? "..." : equation.substr(arrow + 2), broadcast);
  for (const auto& [label, extent] : extents) {
    if (arrow == std::string::npos && std::isalpha(label) != 0 &&
        std::ranges::count(all, label) == 1)
      output += label;
  }
  const auto is_valid = [&](char label) {
    return extents.contains(label) && std::ranges::count(output, label) == 1;
  };
  if (!rest.empty() || !std::ranges::all_of(output, is_valid))
    fail("the equation '{}' does not fit its {} inputs", equation, operands.size());

  while (operands.size() > 2) {
    std::string later = output;
    for (size_t index = 2; index < operands.size(); ++index) later += operands[index].labels;
    std::string kept;
    for (const char label : operands[0].labels + operands[1].labels) {
      if (contains(later, label) && !contains(kept, label)) kept += label;
    }
    operands[1] = combine(node, {operands[0], operands[1]}, kept, extents);
    operands.erase(operands.begin());
  }
  return graph::convert(node.graph, combine(node, operands, output, extents).tensor,
                        node.input(0).type());
}

/// Gaussian elimination, with the largest pivot of each column.
Outputs import_det(Node& node) {
  const Shape& shape = node.input(0).shape();
  if (shape.size() < 2) fail("shape {} holds no matrix", shape);
  const Shape batch(shape.begin(), shape.end() - 2);
  const Expr size =
      graph::unify(node.graph, shape.back(), shape[batch.size()], "the matrices are not square");
  const Buffer x = graph::reshape(node.graph, graph::convert(node.graph, node.input(0), DType::F64),
                                  {product(batch), size, size});
  const std::string body = fmt::format(R"(
    for b < {0} parallel {{
      allocate %m: f64[{1}, {1}] local
      allocate %pivot: i64[] local
      allocate %held: f64[] local
      for r < {1} {{ for c < {1} {{ %m[r, c] = %x[b, r, c] }} }}
      %y[b] = f64(1.0)
      for k < {1} {{
        %pivot[] = k
        for r < {1} - k {{ if abs(%m[%pivot[], k]) < abs(%m[k + r, k]) {{ %pivot[] = k + r }} }}
        for c < {1} {{ %held[] = %m[k, c]  %m[k, c] = %m[%pivot[], c]  %m[%pivot[], c] = %held[] }}
        %y[b] = %y[b] * select(%pivot[] == k, %m[k, k], neg(%m[k, k]))
        if %m[k, k] != f64(0.0) {{ for r < {1} - k - 1 {{
          %held[] = %m[k + 1 + r, k] / %m[k, k]
          for c < {1} {{ %m[k + 1 + r, c] = %m[k + 1 + r, c] - %held[] * %m[k, c] }}
        }} }}
      }}
    }})",
                                       graph::text_of(product(batch)), graph::text_of(size));
  const Buffer result =
      node.graph.routine("determinant", {{"x", x}}, {{"y", DType::F64, {product(batch)}}}, body)
          .front();
  return graph::reshape(node.graph, graph::convert(node.graph, result, node.input(0).type()),
                        batch);
}

/// A product with the matrix of the transform. The last axis holds the real part, or both parts.
Buffer fourier(Node& node, const Buffer& x, int64_t axis, const Expr& length, bool inverse,
               bool one_sided) {
  const Expr parts = x.shape().back();
  if (parts != 1 && parts != 2) fail("the last axis of shape {} must be 1 or 2", x.shape());
  const bool to_real = inverse && one_sided;
  const Expr taken = min(x.shape()[axis], to_real ? length / 2 + 1 : length);
  Shape shape = x.shape();
  shape[axis] = one_sided && !inverse ? length / 2 + 1 : length;
  shape.back() = to_real ? 1 : 2;
  const Buffer matrix =
      node.graph.map({shape[axis], shape.back(), taken, parts}, [&](const Indices& i) {
        const auto real = [](const Expr& integer) { return cast(DType::F64, integer); };
        const Expr angle = constant(DType::F64, (inverse ? 2 : -2) * std::numbers::pi) *
                           real(i[0] * i[2] % length) / real(length);
        const Expr factor =
            select(eq(i[1], i[3]), call(Op::Cos, angle), call(Op::Sin, angle) * real(i[1] - i[3]));
        // The half of the spectrum that is left out mirrors the other.
        const Expr copies = to_real ? select(eq(i[2], 0) | eq(i[2] * 2, length), 1, 2) : 1;
        return cast(x.type(), inverse ? factor * real(copies) / real(length) : factor);
      });
  const Buffer sums =
      node.graph.contract(shape, {taken, parts}, [&](const Indices& i, const Indices& k) {
        Indices at = i;
        at[axis] = k[0];
        at.back() = k[1];
        return x(at) * matrix({i[axis], i.back(), k[0], k[1]});
      });
  return graph::convert(node.graph, sums, node.input(0).type());
}

Outputs import_dft(Node& node) {
  const Buffer x = widen(node.graph, node.input(0));
  if (node.has_input(2)) node.scalar(2);
  const int64_t axis = normalize_axis(node.opset < 20     ? node.integer("axis", 1)
                                      : node.has_input(2) ? node.integers(2).front()
                                                          : -2,
                                      x.rank());
  if (axis + 1 == std::ssize(x.shape()))
    fail("the last axis holds real and imaginary parts, and cannot be transformed");
  const bool inverse = node.integer("inverse", 0) != 0;
  const bool one_sided = node.integer("onesided", 0) != 0;
  const Expr natural = inverse && one_sided ? (x.shape()[axis] - 1) * 2 : x.shape()[axis];
  return fourier(node, x, axis, node.has_input(1) ? node.extent(1) : natural, inverse, one_sided);
}

Outputs import_stft(Node& node) {
  const Buffer& given = node.input(0);
  const Buffer signal = given.rank() == 2 ? graph::stack(node.graph, {given}, 2) : node.input(0, 3);
  const Shape& shape = signal.shape();
  const Expr step = node.extent(1);
  const Expr length = node.has_input(3)   ? node.extent(3)
                      : node.has_input(2) ? node.input(2, 1).shape()[0]
                                          : shape[1];
  if (node.has_input(2)) node.input(2, Shape{length});
  node.graph.assume(lt(0, step) & lt(0, length), "the step and length of frames must be positive");
  const Buffer frames = node.graph.map(
      {shape[0], (shape[1] - length) / step + 1, length, shape[2]}, [&](const Indices& i) {
        const Expr sample = graph::widened(signal({i[0], i[1] * step + i[2], i[3]}));
        return node.has_input(2) ? sample * graph::widened(node.input(2)({i[2]})) : sample;
      });
  return fourier(node, frames, 2, length, false, node.integer("onesided", 1) != 0);
}

}  // namespace

void add_algebra_operators(OperatorTable& table) {
  table["Einsum"] = import_einsum;
  table["Det"] = import_det;
  table["DFT"] = import_dft;
  table["STFT"] = import_stft;
}

}  // namespace weft::onnx_import
