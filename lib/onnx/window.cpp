#include "onnx/window.h"

#include "arith/simplify.h"

namespace weft::onnx_import {

std::vector<int64_t> window_list(const Node& node, const char* name, size_t count, int64_t least) {
  std::vector<int64_t> values = node.integer_list(name, {});
  if (values.empty()) values.assign(count, least);
  if (values.size() != count || std::ranges::any_of(values, [&](int64_t value) {
        return value < least || value > kMaxExtent;
      })) {
    fail("'{}' must be {} numbers of at least {}, and is {}", name, count, least, values);
  }
  return values;
}

Window::Window(Node& node, Shape kernel_shape, std::optional<Shape> image)
    : kernel(std::move(kernel_shape)),
      strides(window_list(node, "strides", kernel.size(), 1)),
      dilations(window_list(node, "dilations", kernel.size(), 1)),
      node_(node) {
  const Shape whole = image ? concatenated(Shape(kLeadingAxes, 1), *image) : node.input(0).shape();
  const std::string misfit =
      fmt::format("a window of shape {} does not fit an input of shape {}", kernel, whole);
  if (kernel.empty() || whole.size() != kernel.size() + kLeadingAxes) fail("{}", misfit);
  const std::vector<int64_t> pads = window_list(node, "pads", 2 * kernel.size(), 0);
  const std::string mode =
      node.choice("auto_pad", {"NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"});

  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    const Expr& extent = whole[kLeadingAxes + axis];
    const int64_t stride = strides[axis];
    const Expr reach = (kernel[axis] - 1) * dilations[axis] + 1;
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
    node.graph.assume(lt(0, kernel[axis]) & le(0, count), misfit);
    positions.push_back(simplify(count));
    before.push_back(simplify(front));
    after.push_back(simplify(back));
    overhang_.push_back(simplify(max((count - 1) * stride + reach - extent - front, 0)));
  }
}

Buffer Window::padded(const Buffer& x, const Expr& fill) const {
  const Shape none(kLeadingAxes, 0);
  return graph::pad(node_.graph, x, concatenated(none, before), concatenated(none, overhang_),
                    fill);
}

Indices Window::tap(const Indices& window, const Indices& offset) const {
  return mapped(axis_range(0, kernel.size()), [&](int64_t axis) {
    return window[window.size() - kernel.size() + axis] * strides[axis] +
           offset[offset.size() - kernel.size() + axis] * dilations[axis];
  });
}

Buffer convolve(Node& node, const Window& window, const Buffer& weights, const Patch& patch) {
  const Shape& input = node.input(0).shape();
  const int64_t groups = node.integer("group", 1);
  if (groups < 1) fail("'group' must be at least 1, and is {}", groups);
  const Expr& filters = weights.shape()[0];
  const Expr& group_inputs = weights.shape()[1];
  node.graph.assume(eq(input[1], group_inputs * groups) & eq(filters % groups, 0),
                    fmt::format("weights of shape {} in {} groups do not fit an input of shape {}",
                                weights.shape(), groups, input));
  const Expr group_outputs = filters / groups;
  const Buffer sums = node.graph.contract(
      concatenated({input[0], groups, group_outputs}, window.positions),
      concatenated({group_inputs}, window.kernel), [&](const Indices& i, const Indices& k) {
        return patch(i[0], i[1] * group_inputs + k[0], {i.begin() + 3, i.end()},
                     {k.begin() + 1, k.end()}) *
               weights(concatenated({i[1] * group_outputs + i[2]}, k));
      });
  return node.graph.map(concatenated({input[0], filters}, window.positions), [&](Indices i) {
    const Expr filter = std::exchange(i[1], i[1] % group_outputs);
    i.insert(i.begin() + 1, filter / group_outputs);
    return sums(i);
  });
}

Buffer convolve(Node& node, const Buffer& x, const Buffer& weights) {
  if (weights.rank() <= kLeadingAxes)
    fail("weights of shape {} have no spatial axis", weights.shape());
  const Window window(node, {weights.shape().begin() + kLeadingAxes, weights.shape().end()});
  const Buffer padded = window.padded(x, constant(x.type(), 0));
  return convolve(
      node, window, weights,
      [&](const Expr& image, const Expr& channel, const Indices& position, const Indices& offset) {
        return padded(concatenated({image, channel}, window.tap(position, offset)));
      });
}

Buffer add_bias(Node& node, const Buffer& sums, size_t input) {
  if (!node.has_input(input)) return sums;
  const Buffer& bias = node.input(input);
  node.graph.assume(
      bias.rank() == 1 ? eq(bias.shape()[0], sums.shape()[1]) : boolean(false),
      fmt::format("the bias must have shape [{}], and has {}", sums.shape()[1], bias.shape()));
  return node.graph.map(sums.shape(),
                        [&](const Indices& i) { return sums(i) + graph::widened(bias({i[1]})); });
}

}  // namespace weft::onnx_import
