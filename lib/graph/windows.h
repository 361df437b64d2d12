#pragma once

#include "loop/formula.h"

namespace weft::graph {

/// A contraction whose rows are overlapping windows on an image: a convolution, after
/// choose_layouts.
struct Windows {
  /// Window `position` has its `tap` at the coordinate position * stride + tap * dilation.
  struct Dimension {
    Axis position;
    Axis tap;
    int64_t stride = 1;
    int64_t dilation = 1;

    /// How many coordinates the windows reach.
    Expr reach() const { return (position.extent - 1) * stride + (tap.extent - 1) * dilation + 1; }
  };

  /// The rows, taken apart. A batch is a dimension with one tap.
  std::vector<Dimension> dimensions;
  /// The one other axis of the reduction.
  Axis channel;
  /// The left operand, with each position's variable standing for a coordinate.
  Expr image;
  /// The right operand, over the taps and the channel.
  Expr weight;

  /// The image's element, or zero where no window reaches.
  Expr image_at(const std::vector<Expr>& coordinates, const Expr& at_channel) const;
};

std::optional<Windows> find_windows(Formula formula);

}  // namespace weft::graph
