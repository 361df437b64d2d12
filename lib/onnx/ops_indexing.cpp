/// Operators that pick, join and surround parts of tensors.
#include "arith/simplify.h"
#include "onnx/node.h"

namespace weft::onnx_import {
namespace {

template <class Items>
Items part(const Items& items, int64_t from, int64_t to) {
  return {items.begin() + from, items.begin() + to};
}

Outputs import_gather(Node& node) {
  const Buffer& x = node.input(0);
  const Buffer& indices = node.input(1);
  const int64_t axis = normalize_axis(node.integer("axis", 0), x.rank());
  const int64_t end = axis + std::ssize(indices.shape());
  require_elements(node, x.shape()[axis], indices);
  Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + axis), indices.shape().begin(), indices.shape().end());
  return node.graph.map(shape, [&](Indices i) {
    const Expr position = checked_index(node, indices(part(i, axis, end)), x.shape()[axis]);
    i.insert(i.erase(i.begin() + axis, i.begin() + end), position);
    return x(i);
  });
}

Outputs import_gather_elements(Node& node) {
  const Buffer& x = node.input(0);
  const Buffer& indices = node.input(1);
  const int64_t axis = normalize_axis(node.integer("axis", 0), x.rank());
  const std::string misfit =
      fmt::format("indices of shape {} do not fit data of shape {}", indices.shape(), x.shape());
  if (indices.rank() != x.rank()) fail("{}", misfit);
  for (int64_t other : axis_range(0, x.rank())) {
    if (other != axis) node.graph.assume(le(indices.shape()[other], x.shape()[other]), misfit);
  }
  require_elements(node, x.shape()[axis], indices);
  return node.graph.map(indices.shape(), [&](Indices i) {
    i[axis] = checked_index(node, indices(i), x.shape()[axis]);
    return x(i);
  });
}

Outputs import_gather_nd(Node& node) {
  const Buffer& x = node.input(0);
  const Buffer& indices = node.input(1);
  const int64_t batch = node.integer("batch_dims", 0);
  const int64_t outer = std::ssize(indices.shape()) - 1;
  const int64_t depth = outer < 0 ? 0 : indices.shape().back().as_integer().value_or(0);
  const std::string misfit =
      fmt::format("indices of shape {} do not fit data of shape {}", indices.shape(), x.shape());
  if (depth < 1 || batch < 0 || batch > outer || batch + depth > std::ssize(x.shape()))
    fail("{}", misfit);
  for (int64_t axis = 0; axis < batch + depth; ++axis) {
    if (axis < batch) node.graph.assume(eq(indices.shape()[axis], x.shape()[axis]), misfit);
    require_elements(node, x.shape()[axis], indices);
  }
  const Shape shape = concatenated(part(indices.shape(), 0, outer),
                                   part(x.shape(), batch + depth, std::ssize(x.shape())));
  return node.graph.map(shape, [&](const Indices& i) {
    Indices at = part(i, 0, batch);
    for (int64_t axis = 0; axis < depth; ++axis) {
      at.push_back(checked_index(node, indices(concatenated(part(i, 0, outer), {axis})),
                                 x.shape()[batch + axis]));
    }
    return x(concatenated(at, part(i, outer, std::ssize(i))));
  });
}

Outputs import_slice(Node& node) {
  const Buffer& x = node.input(0);
  const auto starts = node.opset >= 10 ? node.positions(1) : node.list("starts", 1, 10);
  const auto ends = node.opset >= 10 ? node.positions(2) : node.list("ends", 2, 10);
  if (!starts || !ends) fail("starts or ends are missing");
  const auto axes =
      node.axes(3, 10, x.rank()).value_or(axis_range(0, std::min(starts->size(), x.rank())));
  const auto steps = node.has_input(4) ? node.integers(4) : std::vector<int64_t>(axes.size(), 1);
  if (starts->size() != axes.size() || ends->size() != axes.size() || steps.size() != axes.size()) {
    fail("starts, ends, axes and steps differ in length");
  }

  Shape shape = x.shape();
  Indices first(x.rank(), 0);
  Indices stride(x.rank(), 1);
  for (size_t index = 0; index < axes.size(); ++index) {
    if (steps[index] == 0) fail("a step is zero");
    // Exporters write the limits of int64 for "to the end".
    constexpr int64_t kFar = int64_t{1} << 46;
    const int64_t step = std::clamp(steps[index], -kFar, kFar);
    const Expr extent = x.shape()[axes[index]];
    const auto position = [&](const Expr& given) {
      const Expr near =
          given.as_integer() || given.reads_memory() ? clamp(given, -kFar, kFar) : given;
      return select(lt(near, 0), near + extent, near);
    };
    const Expr last = step > 0 ? extent : extent - 1;
    const Expr start = simplify(clamp(position((*starts)[index]), 0, last));
    const Expr end = simplify(clamp(position((*ends)[index]), step > 0 ? 0 : -1, last));
    shape[axes[index]] =
        node.graph.measure(ceil_div(max(step > 0 ? end - start : start - end, 0), std::abs(step)));
    first[axes[index]] = start;
    stride[axes[index]] = step;
  }
  return node.graph.map(shape, [&](Indices i) {
    for (size_t axis = 0; axis < i.size(); ++axis) i[axis] = first[axis] + i[axis] * stride[axis];
    return x(i);
  });
}

Outputs import_split(Node& node) {
  const Buffer& x = node.input(0);
  const int64_t axis = normalize_axis(node.integer("axis", 0), x.rank());
  const Expr extent = x.shape()[axis];
  const size_t count = node.output_count();
  Shape sizes(count, node.opset >= 18 ? ceil_div(extent, count) : extent / count);
  if (node.opset >= 18) sizes.back() = extent - sizes.back() * (count - 1);
  sizes = node.list("split", 1, 13).value_or(sizes);
  if (sizes.size() != count) fail("{} sizes were given for {} outputs", sizes.size(), count);

  std::vector<Buffer> outputs;
  Expr start = 0;
  for (const Expr& size : sizes) {
    outputs.push_back(graph::slice(node.graph, x, axis, start, size));
    start = simplify(start + size);
  }
  node.graph.assume(eq(start, extent), fmt::format("the parts {} do not add up to {}",
                                                   mapped(sizes, simplify), extent));
  return outputs;
}

Outputs import_concat(Node& node) {
  return graph::concatenate(node.graph, node.inputs(),
                            normalize_axis(node.attribute<int64_t>("axis"), node.input(0).rank()));
}

Outputs import_pad(Node& node) {
  const Buffer& x = node.input(0);
  const Shape amounts = node.list("pads", 1, 11).value_or(Shape());
  const auto axes = node.axes(3, 18, x.rank()).value_or(axis_range(0, x.rank()));
  if (amounts.size() != 2 * axes.size())
    fail("{} pads were given for {} axes", amounts.size(), axes.size());
  Shape before(x.rank(), 0);
  Shape after(x.rank(), 0);
  for (size_t index = 0; index < axes.size(); ++index) {
    before[axes[index]] = amounts[index];
    after[axes[index]] = amounts[axes.size() + index];
  }
  const std::string mode = node.text("mode", "constant");
  if (mode == "constant") {
    return graph::pad(
        node.graph, x, before, after,
        node.has_input(2) ? node.scalar(2) : constant(x.type(), node.real("value", 0)));
  }
  if (mode != "edge" && mode != "reflect" && mode != "wrap") fail("unknown mode '{}'", mode);

  // Negative amounts crop first, and the rest repeats what is left.
  Shape shape = x.shape();
  Shape kept = x.shape();
  for (int64_t axis : axes) {
    shape[axis] = before[axis] + shape[axis] + after[axis];
    kept[axis] = simplify(kept[axis] + min(before[axis], 0) + min(after[axis], 0));
    node.graph.assume(lt(0, kept[axis]) | eq(shape[axis], 0),
                      fmt::format("mode '{}' cannot pad an empty axis", mode));
  }
  return node.graph.map(shape, [&](Indices i) {
    for (int64_t axis : axes) {
      if (before[axis] == 0 && after[axis] == 0) continue;
      const Expr at = i[axis] - max(before[axis], 0);
      const Expr last = kept[axis] - 1;
      const Expr reflected = last - Expr::make(Op::Abs, {at % max(last * 2, 1) - last});
      i[axis] = max(-before[axis], 0) + (mode == "edge"   ? clamp(at, 0, last)
                                         : mode == "wrap" ? at % kept[axis]
                                                          : reflected);
    }
    return x(i);
  });
}

Outputs import_trilu(Node& node) {
  const Buffer& x = node.input(0);
  if (x.rank() < 2) fail("shape {} holds no matrix", x.shape());
  const Expr diagonal = node.has_input(1) ? cast(DType::I64, node.scalar(1)) : 0;
  return node.graph.map(x.shape(), [&](const Indices& i) {
    const Expr offset = i.back() - i[i.size() - 2];
    return select(node.integer("upper", 1) != 0 ? le(diagonal, offset) : le(offset, diagonal), x(i),
                  constant(x.type(), 0));
  });
}

}  // namespace

void add_indexing_operators(OperatorTable& table) {
  table["Gather"] = import_gather;
  table["GatherElements"] = import_gather_elements;
  table["GatherND"] = import_gather_nd;
  table["Slice"] = import_slice;
  table["Split"] = import_split;
  table["Concat"] = import_concat;
  table["Pad"] = import_pad;
  table["Trilu"] = import_trilu;
}

}  // namespace weft::onnx_import
