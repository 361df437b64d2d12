/// Operators that read between elements: Resize, GridSample, RoiAlign and DeformConv.
#include <cmath>

#include "arith/simplify.h"
#include "onnx/window.h"

namespace weft::onnx_import {
namespace {

using graph::widened;

Expr real(const Expr& x) { return cast(DType::F64, x); }
Expr real(double value) { return constant(DType::F64, value); }
Expr floor(const Expr& x) { return call(Op::Floor, x); }

/// A whole number as an i32, far enough inside its range to add to.
Expr as_position(const Expr& x) {
  return cast(DType::I32, clamp(x, like(x, -0x1p29), like(x, 0x1p29)));
}

/// The weight of a sample at some distance, for a filter that reaches 1 (linear) or 2 (cubic) each
/// way.
Expr filter_weight(const Expr& offset, int64_t reach, double a = -0.75) {
  const Expr d = call(Op::Abs, offset);
  if (reach == 1) return max(like(d, 1) - d, like(d, 0));
  const Expr near = (like(d, a + 2) * d - like(d, a + 3)) * d * d + like(d, 1);
  const Expr far = ((like(d, a) * d - like(d, 5 * a)) * d + like(d, 8 * a)) * d - like(d, 4 * a);
  return select(le(d, like(d, 1)), near, select(lt(d, like(d, 2)), far, like(d, 0)));
}

/// One axis of a Resize.
struct Resizing {
  int64_t axis;
  Expr from;
  Expr to;
  Expr scale;
  double start = 0;
  double end = 1;
};

/// Takes the scale for the simplest fraction that rounds to it, as 1 / 300 is meant.
Expr scaled_extent(const Expr& extent, double scale) {
  constexpr int64_t kFinest = 1 << 24;
  constexpr int64_t kMostParts = 4096;
  int64_t parts = 1;
  const auto whole = [&] { return std::round(scale * static_cast<double>(parts)); };
  while (parts < kFinest && static_cast<float>(whole() / static_cast<double>(parts)) != scale)
    parts = parts < kMostParts ? parts + 1 : kFinest;
  return simplify(extent * std::llround(whole()) / parts);
}

std::vector<Resizing> plan_resize(Node& node) {
  const Shape& shape = node.input(0).shape();
  const size_t scales_input = node.opset >= 11 ? 2 : 1;
  const auto is_given = [&](size_t input) {
    return node.has_input(input) && product(node.input(input).shape()) != 0;
  };
  const auto axes = node.integer_list("axes", axis_range(0, shape.size()));
  std::vector<double> scales = node.has("scales") ? node.attribute<std::vector<double>>("scales")
                               : is_given(scales_input) ? node.reals(scales_input)
                                                        : std::vector<double>();
  const Shape sizes = scales.empty() ? node.extents(3) : Shape();
  if (scales.size() + sizes.size() != axes.size())
    fail("{} scales or sizes were given for {} axes", scales.size() + sizes.size(), axes.size());
  const bool crops = node.text("coordinate_transformation_mode", "") == "tf_crop_and_resize";
  const std::vector<double> region = crops ? node.reals(1) : std::vector<double>();
  if (crops && region.size() != 2 * axes.size())
    fail("the region must have two numbers for each axis");

  std::vector<Resizing> plan;
  for (size_t index = 0; index < axes.size(); ++index) {
    const int64_t axis = normalize_axis(axes[index], shape.size());
    Resizing& step = plan.emplace_back(axis, shape[axis], Expr(), Expr());
    if (scales.empty()) {
      step.to = sizes[index];
      step.scale = step.to == step.from ? real(1) : real(step.to) / real(step.from);
    } else {
      if (!(scales[index] > 0 && scales[index] < 0x1p16)) fail("{} is no scale", scales[index]);
      step.scale = real(scales[index]);
      step.to = step.from.as_integer()
                    ? cast(DType::I64, cast(DType::F32, step.from) * cast(DType::F32, step.scale))
                    : scaled_extent(step.from, scales[index]);
    }
    if (crops)
      std::tie(step.start, step.end) = std::pair(region[index], region[axes.size() + index]);
  }
  const std::string policy =
      node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == "stretch" || sizes.empty()) return plan;
  Expr common = plan.front().scale;
  for (const Resizing& step : plan)
    common = policy == "not_larger" ? min(common, step.scale) : max(common, step.scale);
  for (Resizing& step : plan)
    std::tie(step.scale, step.to) =
        std::pair(common, cast(DType::I64, common * real(step.from) + real(0.5)));
  return plan;
}

Expr source_coordinate(Node& node, const Resizing& step, const Expr& index) {
  const std::string mode = node.opset < 11
                               ? "asymmetric"
                               : node.choice("coordinate_transformation_mode",
                                             {"half_pixel", "half_pixel_symmetric",
                                              "pytorch_half_pixel", "align_corners", "asymmetric",
                                              "tf_half_pixel_for_nn", "tf_crop_and_resize"});
  const Expr x = real(index);
  const Expr length = step.scale * real(step.from);
  const Expr last = real(step.from - 1);
  const Expr is_single = eq(step.to, 1);
  Expr centred = (x + real(0.5)) / step.scale - real(0.5);
  if (mode == "asymmetric") return x / step.scale;
  if (mode == "tf_half_pixel_for_nn") return centred + real(0.5);
  if (mode == "pytorch_half_pixel") return select(is_single, real(0), centred);
  if (mode == "half_pixel_symmetric")
    return centred + real(step.from) * real(0.5) * (real(1) - real(step.to) / length);
  if (mode == "align_corners") return select(is_single, real(0), x * last / (length - real(1)));
  if (mode == "half_pixel") return centred;
  const Expr span = real(step.end - step.start) * last;
  return real(step.start) * last +
         select(is_single, span * real(0.5), x * span / (length - real(1)));
}

/// Positions and weights are tables, worked out in float64 and, where shapes are known, at compile
/// time.
Buffer resize_axis(Node& node, const Buffer& x, const Resizing& step, const std::string& mode) {
  const auto source = [&](const Expr& index) { return source_coordinate(node, step, index); };
  const auto inside = [&](const Expr& position) {
    return clamp(cast(DType::I64, position), 0, step.from - 1);
  };
  Shape shape = x.shape();
  shape[step.axis] = step.to;
  node.graph.assume(lt(0, step.from) | eq(step.to, 0), "an empty axis cannot be resized");
  if (mode == "nearest") {
    const std::string rounding =
        node.opset < 11 ? "floor"
                        : node.choice("nearest_mode",
                                      {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
    const auto position = [&](const Expr& index) {
      const Expr shift = real(rounding == "round_prefer_floor"  ? -0.5
                              : rounding == "round_prefer_ceil" ? 0.5
                                                                : 0);
      const bool up = rounding == "round_prefer_floor" || rounding == "ceil";
      return inside(call(up ? Op::Ceil : Op::Floor, source(index) + shift));
    };
    const Buffer nearest = node.graph.map(
        {step.to}, [&](const Indices& i) { return cast(DType::I32, position(i[0])); });
    // Most often each element is simply repeated, which needs no table.
    constexpr int64_t kLongestChecked = 4096;
    const int64_t length = step.to.as_integer().value_or(INT64_MAX);
    const int64_t copies = length / std::max<int64_t>(step.from.as_integer().value_or(1), 1);
    bool repeats = length <= kLongestChecked && copies > 0;
    for (int64_t index = 0; repeats && index < length; ++index)
      repeats = position(index) == index / copies;
    return node.graph.map(shape, [&](Indices i) {
      i[step.axis] = repeats ? i[step.axis] / copies : cast(DType::I64, nearest({i[step.axis]}));
      return x(i);
    });
  }
  const int64_t reach = mode == "cubic" ? 2 : 1;
  const Expr squeeze = node.integer("antialias", 0) != 0 ? min(step.scale, real(1)) : real(1);
  if (!squeeze.is(Op::Constant))
    fail("antialiasing needs a known scale; pin the input shapes with --shape or --dim");
  const Expr half = cast(DType::I64, call(Op::Ceil, real(reach) / squeeze));
  const auto position = [&](const Indices& i) {
    return floor(source(i[0])) + real(i[1] - half + 1);
  };
  const auto weight = [&](const Indices& i) {
    const Expr counts = node.integer("exclude_outside", 0) == 0
                            ? boolean(true)
                            : le(real(0), position(i)) & lt(position(i), real(step.from));
    return select(counts,
                  filter_weight((position(i) - source(i[0])) * squeeze, reach,
                                node.real("cubic_coeff_a", -0.75)),
                  real(0));
  };
  const Shape table = {step.to, half * 2};
  const Buffer totals =
      node.graph.reduce(Op::Add, {step.to}, {table[1]},
                        [&](const Indices& i, const Indices& k) { return weight({i[0], k[0]}); });
  const Buffer weights = node.graph.map(
      table, [&](const Indices& i) { return cast(x.type(), weight(i) / totals({i[0]})); });
  const Buffer positions = node.graph.map(
      table, [&](const Indices& i) { return cast(DType::I32, inside(position(i))); });
  return node.graph.reduce(Op::Add, shape, {table[1]}, [&](Indices i, const Indices& k) {
    const Indices tap = {i[step.axis], k[0]};
    i[step.axis] = cast(DType::I64, positions(tap));
    return x(i) * weights(tap);
  });
}

Outputs import_resize(Node& node) {
  const Buffer& input = node.input(0);
  const std::string mode = node.choice("mode", {"nearest", "linear", "cubic"});
  Buffer x =
      mode == "nearest"
          ? input
          : graph::convert(node.graph, input, input.type() == DType::F64 ? DType::F64 : DType::F32);
  std::vector<Resizing> plan = plan_resize(node);
  const std::string transformation = node.text("coordinate_transformation_mode", "");
  std::erase_if(plan, [&](const Resizing& step) {
    return step.to == step.from && step.scale == real(1) && step.start == 0 && step.end == 1 &&
           transformation != "tf_half_pixel_for_nn";
  });
  for (const Resizing& step : plan) x = resize_axis(node, x, step, mode);
  for (const Resizing& step :
       transformation == "tf_crop_and_resize" ? plan : std::vector<Resizing>()) {
    const Buffer inside = node.graph.map({step.to}, [&](const Indices& i) {
      const Expr at = source_coordinate(node, step, i[0]);
      return le(real(0), at) & le(at, real(step.from - 1));
    });
    x = node.graph.map(x.shape(), [&](const Indices& i) {
      return select(inside({i[step.axis]}), x(i),
                    constant(x.type(), node.real("extrapolation_value", 0)));
    });
  }
  return graph::convert(node.graph, x, input.type());
}

/// What a position outside the image reads.
enum class Outside : uint8_t { Zero, Border, MirrorAtEdge, MirrorAtCentre };

/// One tap's share of the sample of image `x[leading...]` at `point`. A reach of 0 takes the
/// nearest.
Expr tap_of_sample(const Buffer& x, Indices leading, const Elements& point, const Indices& taps,
                   int64_t reach, Outside outside) {
  Expr weight = like(point[0], 1);
  Expr counts = boolean(true);
  for (size_t axis = 0; axis < point.size(); ++axis) {
    const Expr whole = reach == 0
                           ? call(Op::Round, point[axis])
                           : floor(point[axis]) + cast(weight.type(), taps[axis] - reach + 1);
    if (reach > 0) weight = weight * filter_weight(whole - point[axis], reach);
    const Expr last = cast(DType::I32, x.shape()[leading.size()] - 1);
    Expr at = as_position(whole);
    if (outside == Outside::Zero) counts = counts & le(like(at, 0), at) & le(at, last);
    if (outside >= Outside::MirrorAtEdge) {
      const Expr sum =
          last + last +
          like(at, outside == Outside::MirrorAtEdge ? 1 : 0);  // Of a position and its image.
      at = at % max(sum + like(at, outside == Outside::MirrorAtEdge ? 1 : 0), like(at, 1));
      at = min(at, sum - at);
    }
    leading.push_back(cast(DType::I64, clamp(at, like(at, 0), last)));
  }
  return select(counts, cast(weight.type(), x(leading)) * weight, like(weight, 0));
}

void require_image(Node& node, const Buffer& x) {
  node.graph.assume(lt(0, product({x.shape().begin() + 2, x.shape().end()})),
                    "an empty image cannot be sampled");
}

Outputs import_grid_sample(Node& node) {
  const Buffer& x = node.input(0);
  const Buffer grid = widen(node.graph, node.input(1, std::max<size_t>(x.rank(), 3)));
  const int64_t dimensions = std::ssize(x.shape()) - 2;
  node.graph.assume(
      eq(grid.shape().back(), dimensions) & eq(grid.shape()[0], x.shape()[0]) &
          boolean(dimensions > 0),
      fmt::format("a grid of shape {} does not fit an input of shape {}", grid.shape(), x.shape()));
  require_image(node, x);
  const std::string mode =
      node.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const int64_t reach = mode == "nearest" ? 0 : mode.ends_with("cubic") ? 2 : 1;
  const bool aligned = node.integer("align_corners", 0) != 0;
  const std::string padding = node.choice("padding_mode", {"zeros", "border", "reflection"});
  const Outside outside = padding == "zeros"    ? Outside::Zero
                          : padding == "border" ? Outside::Border
                          : aligned             ? Outside::MirrorAtCentre
                                                : Outside::MirrorAtEdge;
  const Shape shape = concatenated({x.shape()[0], x.shape()[1]},
                                   Shape(grid.shape().begin() + 1, grid.shape().end() - 1));
  const Buffer sums = node.graph.reduce(
      Op::Add, shape, Shape(dimensions, std::max<int64_t>(2 * reach, 1)),
      [&](const Indices& i, const Indices& k) {
        const Elements point = mapped(axis_range(0, dimensions), [&](int64_t axis) {
          const Expr given = grid(concatenated(
              concatenated({i[0]}, Indices(i.begin() + 2, i.end())), {dimensions - 1 - axis}));
          const Expr size = cast(given.type(), x.shape()[2 + axis] - (aligned ? 1 : 0));
          return ((given + like(given, 1)) * size - like(given, aligned ? 0 : 1)) *
                 like(given, 0.5);
        });
        return tap_of_sample(x, {i[0], i[1]}, point, k, reach, outside);
      });
  return graph::convert(node.graph, sums, x.type());
}

Outputs import_roi_align(Node& node) {
  const Buffer& x = node.input(0, 4);
  const Expr count = node.input(1, 2).shape()[0];
  const Buffer regions = widen(node.graph, node.input(1, Shape{count, 4}));
  const Buffer images = node.input(2, Shape{count});
  const int64_t ratio = node.integer("sampling_ratio", 0);
  require_image(node, x);
  require_elements(node, x.shape()[0], images);
  const bool averages = node.choice("mode", {"avg", "max"}) == "avg";
  const bool centred =
      node.opset >= 16 && node.choice("coordinate_transformation_mode",
                                      {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const Shape shape = {count, x.shape()[1], node.integer("output_height", 1),
                       node.integer("output_width", 1)};
  const auto number = [&](const Expr& value) { return cast(regions.type(), value); };
  const auto edge = [&](const Expr& region, int64_t axis, int64_t end) {
    return regions({region, 2 * end + 1 - axis}) * number(real(node.real("spatial_scale", 1))) -
           number(real(centred ? 0.5 : 0));
  };
  const auto size = [&](const Expr& region, int64_t axis) {
    const Expr span = edge(region, axis, 1) - edge(region, axis, 0);
    return centred ? span : max(span, number(1));
  };
  // With no ratio, each bin has about one sample for each element that it covers.
  const auto samples = [&](const Expr& region, int64_t axis) {
    return ratio > 0
               ? ratio
               : cast(DType::I64, call(Op::Ceil, size(region, axis) / number(shape[2 + axis])));
  };
  const Shape most = mapped(axis_range(0, 2), [&](int64_t axis) {
    if (ratio > 0) return Expr(ratio);
    const Buffer largest =
        node.graph.reduce(Op::Max, {}, {count},
                          [&](const Indices&, const Indices& k) { return samples(k[0], axis); });
    return node.graph.measure(max(largest({}), 1));
  });
  const Buffer pooled = node.graph.reduce(
      averages ? Op::Add : Op::Max, shape, concatenated(most, {2, 2}),
      [&](const Indices& i, const Indices& k) {
        Expr counts = boolean(true);
        Expr is_sample = boolean(true);
        const Elements point = mapped(axis_range(0, 2), [&](int64_t axis) {
          const Expr taken = samples(i[0], axis);
          const Expr at = edge(i[0], axis, 0) +
                          size(i[0], axis) * number((i[2 + axis] * taken + k[axis]) * 2 + 1) /
                              number(shape[2 + axis] * max(taken, 1) * 2);
          counts = counts & le(number(-1), at) & le(at, number(x.shape()[2 + axis])) &
                   lt(k[axis], taken);
          is_sample = is_sample & lt(k[axis], max(taken, 1));
          return clamp(at, number(0), number(x.shape()[2 + axis] - 1));
        });
        const Expr share =
            tap_of_sample(x, {checked_index(node, images({i[0]}), x.shape()[0]), i[1]}, point,
                          {k[2], k[3]}, 1, Outside::Border);
        if (averages)
          return select(counts, share / cast(share.type(), samples(i[0], 0) * samples(i[0], 1)),
                        like(share, 0));
        return select(counts, share, select(is_sample, like(share, 0), like(share, -INFINITY)));
      });
  return graph::convert(node.graph, pooled, x.type());
}

Outputs import_deform_conv(Node& node) {
  const Buffer& x = node.input(0);
  const Buffer w = widen(node.graph, node.input(1, std::max<size_t>(x.rank(), 3)));
  const Window window(node, {w.shape().begin() + 2, w.shape().end()});
  const int64_t groups = std::max<int64_t>(node.integer("offset_group", 1), 1);
  const Expr taps = product(window.kernel);
  const int64_t dimensions = std::ssize(window.kernel);
  const Buffer offsets = widen(
      node.graph,
      node.input(2, concatenated({x.shape()[0], taps * groups * dimensions}, window.positions)));
  if (node.has_input(4))
    node.input(4, concatenated({x.shape()[0], taps * groups}, window.positions));
  node.graph.assume(eq(x.shape()[1] % groups, 0),
                    "the channels do not divide into the offset groups");
  require_image(node, x);
  const Shape shape = concatenated({x.shape()[0], x.shape()[1], taps}, window.positions);
  const Buffer patches = node.graph.reduce(
      Op::Add, shape, Shape(dimensions, 2), [&](const Indices& i, const Indices& k) {
        const Indices position(i.begin() + 3, i.end());
        const Expr tap = i[1] / (x.shape()[1] / groups) * taps + i[2];
        const Indices regular = window.tap(position, unflatten_index(i[2], window.kernel));
        const Elements point = mapped(axis_range(0, dimensions), [&](int64_t axis) {
          return cast(offsets.type(), regular[axis] - window.before[axis]) +
                 offsets(concatenated({i[0], tap * dimensions + axis}, position));
        });
        const Expr share = tap_of_sample(x, {i[0], i[1]}, point, k, 1, Outside::Zero);
        return node.has_input(4)
                   ? share * widened(node.input(4)(concatenated({i[0], tap}, position)))
                   : share;
      });
  const Buffer sums = convolve(
      node, window, w,
      [&](const Expr& image, const Expr& channel, const Indices& position, const Indices& offset) {
        return patches(
            concatenated({image, channel, flatten_index(offset, window.kernel)}, position));
      });
  return graph::convert(node.graph, add_bias(node, sums, 3), x.type());
}

}  // namespace

void add_sampling_operators(OperatorTable& table) {
  table["Resize"] = import_resize;
  table["Upsample"] = import_resize;
  table["GridSample"] = import_grid_sample;
  table["RoiAlign"] = import_roi_align;
  table["DeformConv"] = import_deform_conv;
}

}  // namespace weft::onnx_import
