/// Operators that slide a window over spatial axes: convolution, its transpose, and pooling.
#include "arith/simplify.h"
#include "onnx/window.h"

namespace weft::onnx_import {
namespace {

using graph::widened;

Outputs import_conv(Node& node) {
  const Buffer sums =
      convolve(node, widen(node.graph, node.input(0)), widen(node.graph, node.input(1)));
  return graph::convert(node.graph, add_bias(node, sums, 2), node.input(0).type());
}

/// How windows lie on the image that they add up to.
struct Overlap {
  Shape kernel;
  Shape positions;
  Shape before;
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
};

/// The opposite of taking windows: each element sums the taps that land on it.
Buffer overlap_add(Node& node, const Shape& shape, const Overlap& overlap, const Patch& patch) {
  // Without dilation, only every stride-th tap can land.
  Shape taps = overlap.kernel;
  for (size_t axis = 0; axis < taps.size(); ++axis) {
    if (overlap.dilations[axis] == 1) taps[axis] = ceil_div(taps[axis], overlap.strides[axis]);
  }
  return node.graph.reduce(Op::Add, shape, taps, [&](const Indices& i, Indices offset) {
    Indices position;
    Expr lands = boolean(true);
    for (size_t axis = 0; axis < taps.size(); ++axis) {
      const int64_t stride = overlap.strides[axis];
      const Expr at = i[kLeadingAxes + axis] + overlap.before[axis];
      if (overlap.dilations[axis] == 1) offset[axis] = offset[axis] * stride + at % stride;
      const Expr start = at - offset[axis] * overlap.dilations[axis];
      position.push_back(overlap.dilations[axis] == 1 ? at / stride - offset[axis] / stride
                                                      : start / stride);
      lands = lands & lt(offset[axis], overlap.kernel[axis]) & le(0, position[axis]) &
              lt(position[axis], overlap.positions[axis]);
      if (overlap.dilations[axis] != 1) lands = lands & eq(start % stride, 0);
    }
    const Expr term = patch(i[0], i[1], position, offset);
    return if_else(lands, term, like(term, 0));
  });
}

Outputs import_conv_transpose(Node& node) {
  const Buffer x = widen(node.graph, node.input(0));
  const Buffer w = widen(node.graph, node.input(1, std::max<size_t>(x.rank(), kLeadingAxes + 1)));
  const int64_t groups = node.integer("group", 1);
  node.graph.assume(x.rank() == w.rank() && groups > 0
                        ? eq(x.shape()[1], w.shape()[0]) & eq(w.shape()[0] % groups, 0)
                        : boolean(false),
                    fmt::format("weights of shape {} in {} groups do not fit an input of shape {}",
                                w.shape(), groups, x.shape()));
  const size_t count = x.rank() - kLeadingAxes;
  Overlap overlap{{w.shape().begin() + kLeadingAxes, w.shape().end()},
                  {x.shape().begin() + kLeadingAxes, x.shape().end()},
                  {},
                  window_list(node, "strides", count, 1),
                  window_list(node, "dilations", count, 1)};
  const std::vector<int64_t> pads = window_list(node, "pads", 2 * count, 0);
  const std::vector<int64_t> extra = window_list(node, "output_padding", count, 0);
  const std::vector<int64_t> wanted = node.integer_list("output_shape", {});
  const std::string mode =
      node.choice("auto_pad", {"NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"});
  if (!wanted.empty() && wanted.size() < count) fail("'output_shape' must have {} numbers", count);
  const Expr group_inputs = w.shape()[0] / groups;
  const Expr& group_outputs = w.shape()[1];
  Shape shape = {x.shape()[0], group_outputs * groups};
  for (size_t axis = 0; axis < count; ++axis) {
    const Expr whole = (overlap.positions[axis] - 1) * overlap.strides[axis] +
                       (overlap.kernel[axis] - 1) * overlap.dilations[axis] + 1 + extra[axis];
    if (wanted.empty() && !mode.starts_with("SAME")) {
      shape.push_back(whole - pads[axis] - pads[count + axis]);
      overlap.before.emplace_back(pads[axis]);
      continue;
    }
    shape.push_back(wanted.empty() ? overlap.positions[axis] * overlap.strides[axis]
                                   : wanted[wanted.size() - count + axis]);
    const Expr total = simplify(max(whole - shape.back(), 0));
    overlap.before.push_back(mode == "SAME_UPPER" ? total / 2 : total - total / 2);
  }

  const Shape taps_shape = concatenated(
      concatenated(concatenated({x.shape()[0], groups}, overlap.positions), overlap.kernel),
      {group_outputs});
  const Buffer taps =
      node.graph.contract(taps_shape, {group_inputs}, [&](const Indices& i, const Indices& k) {
        const Expr channel = i[1] * group_inputs + k[0];
        const auto offset = i.begin() + static_cast<ptrdiff_t>(2 + count);
        return x(concatenated({i[0], channel}, Indices(i.begin() + 2, offset))) *
               w(concatenated({channel, i.back()}, Indices(offset, i.end() - 1)));
      });
  const Buffer sums = overlap_add(
      node, shape, overlap,
      [&](const Expr& image, const Expr& channel, const Indices& position, const Indices& offset) {
        return taps(concatenated(
            concatenated(concatenated({image, channel / group_outputs}, position), offset),
            {channel % group_outputs}));
      });
  return graph::convert(node.graph, add_bias(node, sums, 2), node.input(0).type());
}

Outputs import_col2im(Node& node) {
  const Buffer& x = node.input(0, 3);
  const Shape image = node.extents(1);
  const Window window(node, node.extents(2), image);
  const Expr taps = product(window.kernel);
  node.graph.assume(eq(x.shape()[1] % taps, 0) & eq(x.shape()[2], product(window.positions)),
                    fmt::format("shape {} does not hold the blocks {} of an image {}", x.shape(),
                                window.kernel, image));
  const Overlap overlap{window.kernel, window.positions, window.before, window.strides,
                        window.dilations};
  const Buffer sums = overlap_add(
      node, concatenated({x.shape()[0], x.shape()[1] / taps}, image), overlap,
      [&](const Expr& batch, const Expr& channel, const Indices& position, const Indices& offset) {
        return widened(x({batch, channel * taps + flatten_index(offset, window.kernel),
                          flatten_index(position, window.positions)}));
      });
  return graph::convert(node.graph, sums, x.type());
}

Window pooling_window(Node& node) {
  const auto& kernel = node.attribute<std::vector<int64_t>>("kernel_shape");
  return {node, {kernel.begin(), kernel.end()}};
}

Buffer pool(Node& node, const Window& window, Op combiner,
            const std::function<Expr(const Expr&)>& term = widened) {
  const Buffer& x = node.input(0);
  const Buffer padded = window.padded(x, identity_of(combiner, x.type()));
  return node.graph.reduce(combiner, concatenated({x.shape()[0], x.shape()[1]}, window.positions),
                           window.kernel, [&](const Indices& i, const Indices& k) {
                             return term(padded(concatenated({i[0], i[1]}, window.tap(i, k))));
                           });
}

Outputs import_max_pool(Node& node) {
  const Buffer& x = node.input(0);
  const Window window = pooling_window(node);
  const Buffer largest = pool(node, window, Op::Max);
  std::vector outputs = {graph::convert(node.graph, largest, x.type())};
  if (!node.wants_output(1)) return outputs;

  const auto source = [&](const Indices& i, const Indices& k) {
    Indices at = window.tap(i, k);
    for (size_t axis = 0; axis < at.size(); ++axis) at[axis] = at[axis] - window.before[axis];
    return concatenated({i[0], i[1]}, at);
  };
  const Buffer first = node.graph.reduce(
      Op::Min, largest.shape(), window.kernel, [&](const Indices& i, const Indices& k) {
        const Indices at = source(i, k);
        Expr inside = boolean(true);
        for (size_t axis = kLeadingAxes; axis < at.size(); ++axis)
          inside = inside & le(0, at[axis]) & lt(at[axis], x.shape()[axis]);
        const Expr element = widened(x(at));
        return select(
            if_else(inside, eq(element, largest(i)) | ne(element, element), boolean(false)),
            flatten_index(k, window.kernel), product(window.kernel) - 1);
      });
  outputs.push_back(node.graph.map(largest.shape(), [&](const Indices& i) {
    Indices at = source(i, unflatten_index(first(i), window.kernel));
    Shape shape = x.shape();
    if (node.integer("storage_order", 0) != 0) {
      std::reverse(at.begin() + kLeadingAxes, at.end());
      std::reverse(shape.begin() + kLeadingAxes, shape.end());
    }
    return flatten_index(at, shape);
  }));
  return outputs;
}

Outputs import_average_pool(Node& node) {
  const Buffer& x = node.input(0);
  const Window window = pooling_window(node);
  const Buffer sums = pool(node, window, Op::Add);
  // Declared padding may count, but never what a last window reaches beyond it.
  const bool counts_padding = node.integer("count_include_pad", 0) != 0;
  const Buffer counts = node.graph.reduce(
      Op::Add, window.positions, window.kernel, [&](const Indices& i, const Indices& k) {
        const Indices at = window.tap(i, k);
        Expr counted = boolean(true);
        for (size_t axis = 0; axis < at.size(); ++axis) {
          const Expr end = window.before[axis] + x.shape()[kLeadingAxes + axis];
          counted =
              counted & (counts_padding ? lt(at[axis], end + window.after[axis])
                                        : le(window.before[axis], at[axis]) & lt(at[axis], end));
        }
        return cast(sums.type(), counted);
      });
  return graph::convert(
      node.graph,
      graph::elementwise(node.graph, {sums, counts}, [](const auto& e) { return e[0] / e[1]; }),
      x.type());
}

Importer lp_pool(bool is_global) {
  return [=](Node& node) {
    const Buffer& x = node.input(0);
    const auto order = static_cast<double>(node.integer("p", 2));
    const auto raised = [](const Expr& base, double power) {
      return Expr::make(Op::Pow, {base, like(base, power)});
    };
    const auto term = [&](const Expr& element) {
      return order == 2 ? widened(element) * widened(element)
                        : raised(call(Op::Abs, widened(element)), order);
    };
    const Buffer sums = is_global ? graph::reduce_axes(node.graph, Op::Add, x,
                                                       axis_range(kLeadingAxes, x.rank()), term)
                                  : pool(node, pooling_window(node), Op::Add, term);
    return node.graph.map(sums.shape(), [&](const Indices& i) {
      return cast(x.type(), order == 2 ? call(Op::Sqrt, sums(i)) : raised(sums(i), 1 / order));
    });
  };
}

}  // namespace

void add_window_operators(OperatorTable& table) {
  table["Conv"] = import_conv;
  table["ConvTranspose"] = import_conv_transpose;
  table["Col2Im"] = import_col2im;
  table["AveragePool"] = import_average_pool;
  table["MaxPool"] = import_max_pool;
  table["LpPool"] = lp_pool(false);
  table["GlobalLpPool"] = lp_pool(true);
}

}  // namespace weft::onnx_import
