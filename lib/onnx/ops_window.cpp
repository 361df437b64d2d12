/// Operators that slide a window over spatial axes: convolution and pooling.
#include "arith/simplify.h"
#include "onnx/node.h"

namespace weft::onnx_import {
namespace {

constexpr size_t kLeadingAxes = 2;  // Batch and channel.

/// Where a window goes on the node's first input. Every list covers the spatial axes only.
class Window {
 public:
  Window(Node& node, Shape kernel_shape) : kernel(std::move(kernel_shape)), node_(node) {
    const Buffer& x = node.input(0);
    if (kernel.empty() || x.rank() != kernel.size() + kLeadingAxes) {
      fail("a window of shape {} does not fit an input of shape {}", kernel, x.shape());
    }
    strides_ = list("strides", kernel.size(), 1);
    dilations_ = list("dilations", kernel.size(), 1);
    const std::vector<int64_t> pads = list("pads", 2 * kernel.size(), 0);
    const std::string mode = node.text("auto_pad", "NOTSET");
    if (!contains(std::array{"", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}, mode))
      fail("unknown auto_pad '{}'", mode);

    for (size_t axis = 0; axis < kernel.size(); ++axis) {
      const Expr extent = x.shape()[kLeadingAxes + axis];
      const int64_t stride = strides_[axis];
      const Expr reach = (kernel[axis] - 1) * dilations_[axis] + 1;
      Expr front = mode == "VALID" ? 0 : pads[axis];
      Expr back = mode == "VALID" ? 0 : pads[kernel.size() + axis];
      Expr count = (extent + front + back - reach) / stride + 1;
      if (mode.starts_with("SAME")) {
        count = ceil_div(extent, stride);
        const Expr total = max((count - 1) * stride + reach - extent, 0);
        front = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
        back = total - front;
      } else if (node.integer("ceil_mode", 0) != 0 && mode != "VALID") {
        // No window may start in the padding at the end.
        count = min(ceil_div(extent + front + back - reach, stride) + 1,
                    ceil_div(extent + front, stride));
      }
      node.graph.assume(
          lt(0, kernel[axis]) & le(0, count),
          fmt::format("a window of shape {} does not fit an input of shape {}", kernel, x.shape()));
      positions.push_back(simplify(count));
      before.push_back(simplify(front));
      after.push_back(simplify(back));
      overhang_.push_back(simplify(max((count - 1) * stride + reach - extent - front, 0)));
    }
  }

  /// The input with as much padding as the windows reach into.
  Buffer padded(const Buffer& x, const Expr& fill) const {
    const Shape none(kLeadingAxes, 0);
    return graph::pad(node_.graph, x, concatenated(none, before), concatenated(none, overhang_),
                      fill);
  }

  /// The spatial position in the padded input of one tap of one window. Both lists end with it.
  Indices tap(const Indices& window, const Indices& offset) const {
    Indices at;
    for (size_t axis = 0; axis < kernel.size(); ++axis) {
      at.push_back(window[window.size() - kernel.size() + axis] * strides_[axis] +
                   offset[offset.size() - kernel.size() + axis] * dilations_[axis]);
    }
    return at;
  }

  Shape kernel;
  Shape positions;
  Shape before;
  Shape after;

 private:
  std::vector<int64_t> list(const char* name, size_t count, int64_t least) const {
    std::vector<int64_t> values = node_.integer_list(name, {});
    if (values.empty()) values.assign(count, least);
    if (values.size() != count || std::ranges::min(values) < least ||
        std::ranges::max(values) > kMaxExtent) {
      fail("'{}' must be {} numbers of at least {}, and is {}", name, count, least, values);
    }
    return values;
  }

  Node& node_;
  std::vector<int64_t> strides_;
  std::vector<int64_t> dilations_;
  Shape overhang_;
};

Outputs import_conv(Node& node) {
  const DType type = graph::arithmetic_type(node.input(0).type());
  const Buffer x = graph::convert(node.graph, node.input(0), type);
  const Buffer w =
      graph::convert(node.graph, node.input(1), graph::arithmetic_type(node.input(1).type()));
  if (w.rank() <= kLeadingAxes) fail("weights of shape {} have no spatial axis", w.shape());
  const Window window(node, {w.shape().begin() + kLeadingAxes, w.shape().end()});
  const int64_t groups = node.integer("group", 1);
  if (groups < 1) fail("'group' must be at least 1, and is {}", groups);
  const Expr& filters = w.shape()[0];
  const Expr& group_inputs = w.shape()[1];
  node.graph.assume(eq(x.shape()[1], group_inputs * groups) & eq(filters % groups, 0),
                    fmt::format("weights of shape {} in {} groups do not fit an input of shape {}",
                                w.shape(), groups, x.shape()));
  if (node.has_input(2)) {
    const Shape& bias = node.input(2).shape();
    node.graph.assume(bias.size() == 1 ? eq(bias[0], filters) : boolean(false),
                      fmt::format("the bias must have shape [{}], and has {}", filters, bias));
  }

  const Expr group_outputs = filters / groups;
  const Buffer padded = window.padded(x, constant(type, 0));
  const Buffer sums = node.graph.contract(
      concatenated({x.shape()[0], groups, group_outputs}, window.positions),
      concatenated({group_inputs}, window.kernel), [&](const Indices& i, const Indices& k) {
        return padded(concatenated({i[0], i[1] * group_inputs + k[0]}, window.tap(i, k))) *
               w(concatenated({i[1] * group_outputs + i[2]}, k));
      });
  return node.graph.map(concatenated({x.shape()[0], filters}, window.positions), [&](Indices i) {
    const Expr filter = i[1];
    i[1] = filter % group_outputs;
    i.insert(i.begin() + 1, filter / group_outputs);
    return cast(node.input(0).type(),
                node.has_input(2) ? sums(i) + graph::widened(node.input(2)({filter})) : sums(i));
  });
}

Window pooling_window(Node& node) {
  const auto& kernel = node.attribute<std::vector<int64_t>>("kernel_shape");
  return {node, {kernel.begin(), kernel.end()}};
}

Buffer pool(Node& node, const Window& window, Op combiner) {
  const Buffer& x = node.input(0);
  const Buffer padded = window.padded(x, identity_of(combiner, x.type()));
  return node.graph.reduce(
      combiner, concatenated({x.shape()[0], x.shape()[1]}, window.positions), window.kernel,
      [&](const Indices& i, const Indices& k) {
        return graph::widened(padded(concatenated({i[0], i[1]}, window.tap(i, k))));
      });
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

}  // namespace

void add_window_operators(OperatorTable& table) {
  table["Conv"] = import_conv;
  table["AveragePool"] = import_average_pool;
  table["MaxPool"] = [](Node& node) {
    return graph::convert(node.graph, pool(node, pooling_window(node), Op::Max),
                          node.input(0).type());
  };
}

}  // namespace weft::onnx_import
