/// Operators that sum along axes: reductions, normalisations and matrix products.
#include <cmath>

#include "onnx/node.h"

namespace weft::onnx_import {
namespace {

using graph::Builder;
using graph::widened;
using Axes = std::vector<int64_t>;

Expr square(const Expr& x) { return widened(x) * widened(x); }
Expr sqrt(const Expr& x) {
  return cast(x.type(), Expr::make(Op::Sqrt, {is_float(x.type()) ? x : cast(DType::F64, x)}));
}

/// Gives a reduced tensor the input's type, and drops the reduced axes unless they are to be kept.
Buffer finish_reduction(Node& node, const Buffer& reduced, const Axes& axes, DType type) {
  Shape shape;
  for (int64_t axis : axis_range(0, reduced.rank())) {
    if (node.integer("keepdims", 1) != 0 || !contains(axes, axis))
      shape.push_back(reduced.shape()[axis]);
  }
  return graph::reshape(node.graph, graph::convert(node.graph, reduced, type), shape);
}

Importer reduction(int64_t axes_input_since,
                   const std::function<Buffer(Builder&, const Buffer&, const Axes&)>& reduce) {
  return [=](Node& node) {
    const Buffer& x = node.input(0);
    Axes axes = node.axes(1, axes_input_since, x.rank()).value_or(Axes());
    if (axes.empty() && node.integer("noop_with_empty_axes", 0) == 0)
      axes = axis_range(0, x.rank());
    std::ranges::sort(axes);
    return finish_reduction(node, reduce(node.graph, x, axes), axes, x.type());
  };
}

Importer plain_reduction(int64_t axes_input_since, Op combiner,
                         const std::function<Expr(const Expr&)>& term = widened) {
  return reduction(axes_input_since, [=](Builder& builder, const Buffer& x, const Axes& axes) {
    return graph::reduce_axes(builder, combiner, x, axes, term);
  });
}

/// The position of the extreme element. A NaN counts as one.
Buffer position_of_extreme(Node& node, const Buffer& x, Op combiner, int64_t axis) {
  const bool last = node.integer("select_last_index", 0) != 0;
  node.graph.assume(lt(0, x.shape()[axis]), "the axis is empty");
  const Buffer best = graph::reduce_axes(node.graph, combiner, x, {axis});
  return node.graph.reduce(last ? Op::Max : Op::Min, best.shape(), {x.shape()[axis]},
                           [&](Indices i, const Indices& k) {
                             const Expr wanted = best(i);
                             i[axis] = k[0];
                             const Expr element = widened(x(i));
                             return select(eq(element, wanted) | ne(element, element), k[0],
                                           last ? Expr(0) : x.shape()[axis]);
                           });
}

Importer arg_extreme(Op combiner) {
  return [=](Node& node) {
    const int64_t axis = normalize_axis(node.integer("axis", 0), node.input(0).rank());
    return finish_reduction(node, position_of_extreme(node, node.input(0), combiner, axis), {axis},
                            DType::I64);
  };
}

Outputs import_hardmax(Node& node) {
  const Shape& shape = node.input(0).shape();
  const int64_t axis =
      normalize_axis(node.integer("axis", node.opset >= 13 ? -1 : 1), shape.size());
  Shape rows = graph::around_axis(shape, axis);
  if (node.opset < 13) rows = {rows[0], rows[1] * rows[2], 1};
  const Buffer best =
      position_of_extreme(node, graph::reshape(node.graph, node.input(0), rows), Op::Max, 1);
  const auto is_best = [&](const Indices& i) {
    return cast(node.input(0).type(), eq(i[1], best({i[0], 0, i[2]})));
  };
  return graph::reshape(node.graph, node.graph.map(rows, is_best), shape);
}

Buffer log_sum_exp(Builder& builder, const Buffer& input, const Axes& axes) {
  const Buffer x =
      is_float(input.type()) ? widen(builder, input) : graph::convert(builder, input, DType::F64);
  const Buffer shift = graph::elementwise(
      builder, {graph::reduce_axes(builder, Op::Max, x, axes)}, [](const Elements& e) {
        return select(lt(call(Op::Abs, e[0]), like(e[0], INFINITY)), e[0], like(e[0], 0));
      });
  const Buffer terms = graph::elementwise(
      builder, {x, shift}, [](const Elements& e) { return call(Op::Exp, e[0] - e[1]); });
  return graph::elementwise(builder, {graph::reduce_axes(builder, Op::Add, terms, axes), shift},
                            [](const Elements& e) { return call(Op::Log, e[0]) + e[1]; });
}

Outputs import_lp_normalization(Node& node) {
  const Buffer& x = node.input(0);
  const int64_t order = node.integer("p", 2);
  if (order != 1 && order != 2) fail("'p' must be 1 or 2, and is {}", order);
  const Buffer sums = graph::reduce_axes(
      node.graph, Op::Add, x, {normalize_axis(node.integer("axis", -1), x.rank())},
      [&](const Expr& e) { return order == 2 ? square(e) : call(Op::Abs, widened(e)); });
  return graph::elementwise(node.graph, {x, sums}, [&](const Elements& e) {
    return select(eq(e[1], like(e[1], 0)), like(e[0], 0), e[0] / (order == 2 ? sqrt(e[1]) : e[1]));
  });
}

Outputs import_lrn(Node& node) {
  const Buffer& x = node.input(0);
  const int64_t size = node.attribute<int64_t>("size");
  const int64_t channels = normalize_axis(1, x.rank());
  const Buffer sums =
      node.graph.reduce(Op::Add, x.shape(), {size}, [&](Indices i, const Indices& k) {
        i[channels] = i[channels] + k[0] - (size - 1) / 2;
        return if_else(le(0, i[channels]) & lt(i[channels], x.shape()[channels]), square(x(i)),
                       like(square(x(i)), 0));
      });
  return graph::elementwise(node.graph, {x, sums}, [&](const Elements& e) {
    const Expr base = like(e[0], node.real("bias", 1)) +
                      like(e[0], node.real("alpha", 1e-4F) / static_cast<double>(size)) * e[1];
    return e[0] / Expr::make(Op::Pow, {base, like(base, node.real("beta", 0.75))});
  });
}

Importer cumulative(Op combiner) {
  return [=](Node& node) {
    const Buffer x = widen(node.graph, node.input(0));
    node.scalar(1);
    const int64_t axis = normalize_axis(node.integers(1).front(), x.rank());
    const auto turned = [&](Indices i) {
      if (node.integer("reverse", 0) != 0) i[axis] = x.shape()[axis] - 1 - i[axis];
      return i;
    };
    const Buffer sums = graph::scan(
        node.graph, combiner,
        node.graph.map(x.shape(), [&](const Indices& i) { return x(turned(i)); }), axis);
    return node.graph.map(x.shape(), [&](const Indices& own) {
      Indices i = turned(own);
      i[axis] = i[axis] - (node.integer("exclusive", 0) != 0 ? 1 : 0);
      return cast(node.input(0).type(),
                  if_else(le(0, i[axis]), sums(i), identity_of(combiner, x.type())));
    });
  };
}

Importer softmax(bool logarithm) {
  return [=](Node& node) {
    const Buffer x = widen(node.graph, node.input(0));
    // Before opset 13, everything from the axis on is one row.
    const int64_t axis = normalize_axis(node.integer("axis", node.opset >= 13 ? -1 : 1), x.rank());
    const Axes axes = axis_range(axis, node.opset >= 13 ? axis + 1 : x.rank());
    return graph::convert(node.graph, graph::softmax(node.graph, x, axes, logarithm),
                          node.input(0).type());
  };
}

Buffer inverse_deviation(Node& node, const Buffer& variance) {
  return graph::elementwise(node.graph, {widen(node.graph, variance)}, [&](const Elements& e) {
    return constant(e[0].type(), 1) /
           sqrt(e[0] + constant(e[0].type(), node.real("epsilon", 1e-5F)));
  });
}

struct Standardized {
  Buffer value;
  Buffer mean;
  Buffer inverse_deviation;
};

/// Two passes, since the mean of squares cancels badly when the mean is large.
Standardized standardize(Node& node, const Buffer& input, const Axes& axes) {
  const Buffer x = widen(node.graph, input);
  const Buffer mean = graph::mean(node.graph, x, axes);
  const Buffer centred =
      graph::elementwise(node.graph, {x, mean}, [](const Elements& e) { return e[0] - e[1]; });
  const Buffer scale = inverse_deviation(node, graph::mean(node.graph, centred, axes, square));
  return {graph::elementwise(node.graph, {centred, scale},
                             [](const Elements& e) { return e[0] * e[1]; }),
          mean, scale};
}

/// x * scale + bias, in the type of the node's first input.
Buffer scale_and_shift(Node& node, const Buffer& x, const Buffer& scale, const Buffer& bias) {
  const Buffer result =
      graph::elementwise(node.graph, bias ? std::vector{x, scale, bias} : std::vector{x, scale},
                         [&](const Elements& e) {
                           const Expr scaled = e[0] * cast(e[0].type(), e[1]);
                           return bias ? scaled + cast(e[0].type(), e[2]) : scaled;
                         });
  return graph::convert(node.graph, result, node.input(0).type());
}

/// An input with one element for each channel, shaped to broadcast along axis 1.
Buffer per_channel(Node& node, size_t index) {
  const Buffer& x = node.input(0);
  Shape shape(std::max<size_t>(x.rank(), 2) - 1, 1);
  if (x.rank() > 1) shape[0] = x.shape()[1];
  return graph::reshape(node.graph, widen(node.graph, node.input(index)), shape);
}

Outputs import_layer_normalization(Node& node) {
  const Buffer& x = node.input(0);
  const Standardized result = standardize(
      node, x, axis_range(normalize_axis(node.integer("axis", -1), x.rank()), x.rank()));
  const DType stash = dtype_from_onnx(node.integer("stash_type", 1));
  return std::vector{scale_and_shift(node, result.value, node.input(1),
                                     node.has_input(2) ? node.input(2) : Buffer()),
                     graph::convert(node.graph, result.mean, stash),
                     graph::convert(node.graph, result.inverse_deviation, stash)};
}

Outputs import_instance_normalization(Node& node) {
  const Buffer value = standardize(node, node.input(0), axis_range(2, node.input(0).rank())).value;
  return scale_and_shift(node, value, per_channel(node, 1), per_channel(node, 2));
}

Outputs import_group_normalization(Node& node) {
  const Buffer& x = node.input(0);
  const Shape parts = graph::around_axis(x.shape(), normalize_axis(1, x.rank()));
  const int64_t groups = node.attribute<int64_t>("num_groups");
  node.graph.assume(lt(0, groups) & eq(parts[1] % groups, 0),
                    fmt::format("{} channels do not make {} groups", parts[1], groups));
  Buffer value =
      standardize(node,
                  graph::reshape(node.graph, x, {parts[0], groups, parts[1] / groups, parts[2]}),
                  {2, 3})
          .value;
  // Before opset 21, scale and bias have one element for each group.
  const auto factor = [&](size_t index) {
    return graph::reshape(node.graph, node.input(index),
                          {groups, node.opset >= 21 ? parts[1] / groups : 1, 1});
  };
  return graph::reshape(node.graph, scale_and_shift(node, value, factor(1), factor(2)), x.shape());
}

Outputs import_batch_normalization(Node& node) {
  if (node.integer("training_mode", 0) != 0) fail("training mode is not supported");
  if (node.integer("spatial", 1) == 0) fail("spatial = 0 is not supported");
  const Buffer scale = graph::elementwise(
      node.graph, {per_channel(node, 1), inverse_deviation(node, per_channel(node, 4))},
      [](const Elements& e) { return e[0] * cast(e[0].type(), e[1]); });
  const Buffer centred =
      graph::elementwise(node.graph, {widen(node.graph, node.input(0)), per_channel(node, 3)},
                         [](const Elements& e) { return e[0] + -cast(e[0].type(), e[1]); });
  return scale_and_shift(node, centred, scale, per_channel(node, 2));
}

Outputs import_gemm(Node& node) {
  const auto operand = [&](size_t index, const char* transposed) {
    const Buffer& x = node.input(index);
    if (x.rank() != 2) fail("input {} must be a matrix, and has shape {}", index, x.shape());
    return widen(node.graph,
                 node.integer(transposed, 0) != 0 ? graph::transpose(node.graph, x, {1, 0}) : x);
  };
  std::vector operands = {graph::matmul(node.graph, operand(0, "transA"), operand(1, "transB"))};
  if (node.has_input(2) && node.real("beta", 1) != 0) operands.push_back(node.input(2));
  const auto scaled = [&](const Expr& x, const char* factor) {
    const DType type = is_float(x.type()) || node.real(factor, 1) == 1 ? x.type() : DType::F64;
    return cast(x.type(), cast(type, x) * constant(type, node.real(factor, 1)));
  };
  const Buffer result = graph::elementwise(node.graph, operands, [&](const Elements& e) {
    return e.size() > 1 ? scaled(e[0], "alpha") + scaled(e[1], "beta") : scaled(e[0], "alpha");
  });
  return graph::convert(node.graph, result, node.input(0).type());
}

}  // namespace

void add_reduction_operators(OperatorTable& table) {
  table["ReduceSum"] = plain_reduction(13, Op::Add);
  table["ReduceProd"] = plain_reduction(18, Op::Mul);
  table["ReduceMin"] = plain_reduction(18, Op::Min);
  table["ReduceMax"] = plain_reduction(18, Op::Max);
  table["ReduceSumSquare"] = plain_reduction(18, Op::Add, square);
  table["ReduceL1"] =
      plain_reduction(18, Op::Add, [](const Expr& x) { return Expr::make(Op::Abs, {widened(x)}); });
  table["ReduceMean"] = reduction(18, [](Builder& builder, const Buffer& x, const Axes& axes) {
    return graph::mean(builder, x, axes);
  });
  table["ReduceL2"] = reduction(18, [](Builder& builder, const Buffer& x, const Axes& axes) {
    return graph::elementwise(builder, {graph::reduce_axes(builder, Op::Add, x, axes, square)},
                              [](const Elements& e) { return sqrt(e[0]); });
  });
  table["GlobalAveragePool"] = [](Node& node) {
    const Buffer& x = node.input(0);
    return graph::convert(node.graph, graph::mean(node.graph, x, axis_range(2, x.rank())),
                          x.type());
  };
  table["GlobalMaxPool"] = [](Node& node) {
    const Buffer& x = node.input(0);
    return graph::convert(
        node.graph, graph::reduce_axes(node.graph, Op::Max, x, axis_range(2, x.rank())), x.type());
  };
  table["ReduceLogSumExp"] = reduction(18, log_sum_exp);
  table["Hardmax"] = import_hardmax;
  table["LpNormalization"] = import_lp_normalization;
  table["LRN"] = import_lrn;
  table["CumSum"] = cumulative(Op::Add);
  table["CumProd"] = cumulative(Op::Mul);
  table["GroupNormalization"] = import_group_normalization;
  table["ArgMax"] = arg_extreme(Op::Max);
  table["ArgMin"] = arg_extreme(Op::Min);
  table["Softmax"] = softmax(false);
  table["LogSoftmax"] = softmax(true);
  table["LayerNormalization"] = import_layer_normalization;
  table["InstanceNormalization"] = import_instance_normalization;
  table["BatchNormalization"] = import_batch_normalization;
  table["MatMul"] = [](Node& node) {
    return graph::matmul(node.graph, node.input(0), node.input(1));
  };
  table["Gemm"] = import_gemm;
}

}  // namespace weft::onnx_import
