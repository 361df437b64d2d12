/// Windows that slide over the spatial axes of a node's first input, which follow batch and
/// channel.
#pragma once

#include "onnx/node.h"

namespace weft::onnx_import {

constexpr size_t kLeadingAxes = 2;

/// A list attribute with `count` numbers of at least `least`, which is also their default.
std::vector<int64_t> window_list(const Node& node, const char* name, size_t count, int64_t least);

/// Where a window goes. Every list covers the spatial axes only.
class Window {
 public:
  /// `image` is the input's spatial shape, if not that of the node's first input.
  Window(Node& node, Shape kernel_shape, std::optional<Shape> image = {});

  /// The input with as much padding as the windows reach into.
  Buffer padded(const Buffer& x, const Expr& fill) const;
  /// The spatial position in the padded input of one tap of one window. Both lists end with it.
  Indices tap(const Indices& window, const Indices& offset) const;

  Shape kernel;
  Shape positions;
  Shape before;
  Shape after;
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;

 private:
  Node& node_;
  Shape overhang_;
};

using Patch = std::function<Expr(const Expr& image, const Expr& channel, const Indices& position,
                                 const Indices& offset)>;

/// Sums patch times weights over each group's channels and the window: [batch, filters,
/// positions...].
Buffer convolve(Node& node, const Window& window, const Buffer& weights, const Patch& patch);
/// The same over `x`, which has the shape of the node's first input, padded with zeros.
Buffer convolve(Node& node, const Buffer& x, const Buffer& weights);
/// Adds the given input along axis 1, if the node has it.
Buffer add_bias(Node& node, const Buffer& sums, size_t input);

}  // namespace weft::onnx_import
