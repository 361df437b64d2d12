/// Operators that sort, scatter, or keep elements by their value.
#include "arith/simplify.h"
#include "graph/routines.h"
#include "onnx/node.h"

namespace weft::onnx_import {
namespace {

using graph::reshape;

Buffer flat(Node& node, const Buffer& x) { return reshape(node.graph, x, {product(x.shape())}); }
Buffer column(Node& node, const Buffer& x) {
  return reshape(node.graph, x, {product(x.shape()), 1});
}

/// The parts of `x` at the listed positions along an axis.
Buffer pick(Node& node, const Buffer& x, int64_t axis, const Buffer& positions) {
  Shape shape = x.shape();
  shape[axis] = positions.shape()[0];
  return node.graph.map(shape, [&](Indices i) {
    i[axis] = Expr::make(Op::CheckIndex, {positions({i[axis]}), x.shape()[axis]});
    return x(i);
  });
}

std::optional<Op> reduction_of(const Node& node) {
  const std::string name = node.choice("reduction", {"none", "add", "mul", "min", "max"});
  return op_named(name);
}

Outputs import_scatter_elements(Node& node) {
  const Buffer& x = node.input(0);
  const Buffer& indices = node.input(1, x.rank());
  const Buffer updates = node.input(2, x.rank());
  const int64_t axis = normalize_axis(node.integer("axis", 0), x.rank());
  for (int64_t other : axis_range(0, x.rank())) {
    node.graph.assume(
        le(indices.shape()[other], updates.shape()[other]) &
            (other == axis ? boolean(true) : le(indices.shape()[other], x.shape()[other])),
        fmt::format("indices of shape {} do not fit data of shape {} and updates of shape {}",
                    indices.shape(), x.shape(), updates.shape()));
  }
  require_elements(node, x.shape()[axis], indices);
  const Buffer targets = node.graph.map(indices.shape(), [&](Indices i) {
    i[axis] = checked_index(node, indices(i), x.shape()[axis]);
    return flatten_index(i, x.shape());
  });
  const Buffer used = node.graph.map(indices.shape(), updates);
  return reshape(node.graph,
                 graph::scatter(node.graph, column(node, x), flat(node, targets),
                                column(node, used), reduction_of(node)),
                 x.shape());
}

Outputs import_scatter_nd(Node& node) {
  const Buffer& x = node.input(0);
  const Buffer& indices = node.input(1);
  const int64_t depth = indices.rank() == 0 ? -1 : indices.shape().back().as_integer().value_or(-1);
  if (depth < 0 || depth > std::ssize(x.shape()))
    fail("indices of shape {} do not fit data of shape {}", indices.shape(), x.shape());
  const Shape outer(indices.shape().begin(), indices.shape().end() - 1);
  const Shape rows(x.shape().begin(), x.shape().begin() + depth);
  const Shape width(x.shape().begin() + depth, x.shape().end());
  require_elements(node, product(rows), indices);
  const Buffer targets = node.graph.map(outer, [&](const Indices& i) {
    return flatten_index(mapped(axis_range(0, depth),
                                [&](int64_t axis) {
                                  return checked_index(node, indices(concatenated(i, {axis})),
                                                       rows[axis]);
                                }),
                         rows);
  });
  const Buffer updates = reshape(node.graph, node.input(2, concatenated(outer, width)),
                                 {product(outer), product(width)});
  const Buffer data = reshape(node.graph, x, {product(rows), product(width)});
  return reshape(node.graph,
                 graph::scatter(node.graph, data, flat(node, targets), updates, reduction_of(node)),
                 x.shape());
}

Outputs import_max_unpool(Node& node) {
  const Buffer& x = node.input(0);
  const auto& kernel = node.attribute<std::vector<int64_t>>("kernel_shape");
  const auto strides = node.integer_list("strides", std::vector<int64_t>(kernel.size(), 1));
  const auto pads = node.integer_list("pads", std::vector<int64_t>(2 * kernel.size(), 0));
  if (x.rank() != kernel.size() + 2 || strides.size() != kernel.size() ||
      pads.size() != 2 * kernel.size())
    fail("the window does not fit shape {}", x.shape());
  Shape shape = x.shape();
  for (size_t axis = 0; axis < kernel.size(); ++axis)
    shape[axis + 2] = simplify((shape[axis + 2] - 1) * strides[axis] + kernel[axis] - pads[axis] -
                               pads[kernel.size() + axis]);
  const Buffer indices = flat(node, node.input(1, x.shape()));
  require_elements(node, product(shape), indices);
  const Buffer targets = node.graph.map(indices.shape(), [&](const Indices& i) {
    return checked_index(node, indices(i), product(shape));
  });
  const Expr zero = constant(x.type(), 0);
  Buffer result =
      reshape(node.graph,
              graph::scatter(node.graph, graph::filled(node.graph, {product(shape), 1}, zero),
                             targets, column(node, x)),
              shape);
  if (!node.has_input(2)) return result;
  node.input(2, Shape{x.rank()});
  Shape added = node.extents(2);
  for (size_t axis = 0; axis < x.rank(); ++axis) added[axis] = added[axis] - shape[axis];
  return graph::pad(node.graph, result, Shape(x.rank(), 0), added, zero);
}

Outputs import_top_k(Node& node) {
  const Buffer& x = node.input(0);
  const int64_t axis = normalize_axis(node.integer("axis", -1), x.rank());
  const Expr count = node.opset >= 10 ? node.extent(1) : Expr(node.attribute<int64_t>("k"));
  const int64_t last = std::ssize(x.shape()) - 1;
  const Buffer rows = graph::move_axis(node.graph, x, axis, last);
  const Shape flat = graph::around_axis(rows.shape(), last);
  const bool largest = node.integer("largest", 1) != 0;
  node.graph.assume(
      le(count, flat[1]),
      fmt::format("axis {} of shape {} has fewer than {} elements", axis, x.shape(), count));
  constexpr int64_t kLongestList = 64;
  const int64_t few = count.as_integer().value_or(0);
  const Buffer order =
      few > 0 && few <= kLongestList
          ? graph::first_in_order(node.graph, reshape(node.graph, rows, {flat[0], flat[1]}), few,
                                  largest)
          : graph::sort_order(node.graph, reshape(node.graph, rows, flat), largest);
  Shape shape = rows.shape();
  shape.back() = order.shape().back();
  const Buffer positions = graph::slice(
      node.graph, graph::move_axis(node.graph, reshape(node.graph, order, shape), last, axis), axis,
      0, count);
  const auto value = [&](Indices i) {
    i[axis] = positions(i);
    return x(i);
  };
  return std::vector{node.graph.map(positions.shape(), value), positions};
}

Outputs import_non_zero(Node& node) {
  const Buffer& x = node.input(0);
  const Buffer found =
      graph::positions_where(node.graph, flat(node, graph::convert(node.graph, x, DType::Bool)));
  return node.graph.map({x.rank(), found.shape()[0]}, [&](const Indices& i) {
    const Indices at = unflatten_index(found({i[1]}), x.shape());
    Expr coordinate = 0;
    for (size_t axis = 0; axis < x.rank(); ++axis)
      coordinate = select(eq(i[0], axis), at[axis], coordinate);
    return coordinate;
  });
}

Outputs import_compress(Node& node) {
  const Buffer x = node.has("axis") ? node.input(0) : flat(node, node.input(0));
  const int64_t axis = normalize_axis(node.integer("axis", 0), x.rank());
  const Buffer flags = graph::slice(node.graph, node.input(1, 1), 0, 0,
                                    min(node.input(1).shape()[0], x.shape()[axis]));
  return pick(node, x, axis,
              graph::positions_where(node.graph, graph::convert(node.graph, flags, DType::Bool)));
}

Outputs import_unique(Node& node) {
  graph::Builder& builder = node.graph;
  const Buffer x = node.has("axis") ? node.input(0) : flat(node, node.input(0));
  const int64_t axis = normalize_axis(node.integer("axis", 0), x.rank());
  const Shape parts = graph::around_axis(x.shape(), axis);
  const Expr& count = parts[1];
  const Buffer keys = reshape(builder, widen(builder, graph::move_axis(builder, x, axis, 0)),
                              {1, count, parts[0] * parts[2]});
  const Buffer order = flat(node, graph::sort_order(builder, keys, false));
  const Buffer differs =
      builder.reduce(Op::Max, {count}, {keys.shape()[2]}, [&](const Indices& i, const Indices& k) {
        return ne(keys({0, order(i), k[0]}), keys({0, order({max(i[0] - 1, 0)}), k[0]}));
      });
  const Buffer is_first =
      builder.map({count}, [&](const Indices& i) { return eq(i[0], 0) | differs(i); });
  const Buffer starts = graph::positions_where(builder, is_first);
  const Expr distinct = starts.shape()[0];
  Buffer firsts = pick(node, order, 0, starts);
  Buffer counts = builder.map({distinct}, [&](const Indices& i) {
    return if_else(lt(i[0] + 1, distinct), starts({i[0] + 1}), count) - starts(i);
  });
  const Buffer seen =
      graph::scan(builder, Op::Add, graph::convert(builder, is_first, DType::I64), 0);
  Buffer groups = builder.map({count}, [&](const Indices& i) { return seen(i) - 1; });

  const auto put_at = [&](const Buffer& targets, const Buffer& values) {
    return flat(node, graph::scatter(builder, column(node, values), targets, column(node, values)));
  };
  if (node.integer("sorted", 1) == 0) {
    const Buffer by_appearance =
        flat(node, graph::sort_order(builder, reshape(builder, firsts, {1, distinct, 1}), false));
    groups = pick(
        node, put_at(by_appearance, builder.map({distinct}, [](const Indices& i) { return i[0]; })),
        0, groups);
    firsts = pick(node, firsts, 0, by_appearance);
    counts = pick(node, counts, 0, by_appearance);
  }
  return std::vector{pick(node, x, axis, firsts), firsts, put_at(order, groups), counts};
}

Outputs import_non_max_suppression(Node& node) {
  graph::Builder& builder = node.graph;
  const Buffer& scores = node.input(1, 3);
  const Expr batches = scores.shape()[0];
  const Expr classes = scores.shape()[1];
  const Expr count = scores.shape()[2];
  const Buffer boxes = node.input(0, Shape{batches, count, 4});
  // By box and axis: where it starts, and where it ends.
  const Buffer edges = builder.map({batches, count, 2, 2}, [&](const Indices& i) {
    const Expr a = boxes({i[0], i[1], i[2]});
    const Expr b = boxes({i[0], i[1], i[2] + 2});
    if (node.integer("center_point_box", 0) == 0) return select(eq(i[3], 0), min(a, b), max(a, b));
    return a + b * select(eq(i[3], 0), like(b, -0.5), like(b, 0.5));
  });
  const Buffer rows = reshape(builder, scores, {batches * classes, count, 1});
  const Buffer order = graph::sort_order(builder, rows, true);
  const auto setting = [&](size_t input, const Expr& otherwise) {
    return graph::filled(builder, {}, node.has_input(input) ? node.scalar(input) : otherwise);
  };
  const std::string body = fmt::format(
      R"(
    for r < {rows} parallel {{
      allocate %chosen: i64[{n}] local
      allocate %taken: i64[] local
      %taken[] = 0
      for o < {n} {{
        %kept[r, o] = %taken[] < %most[] & {scores_enough}
        if %kept[r, o] {{ for c < %taken[] {{
          %kept[r, o] = let b = r / {classes} in let p = %order[r, o] in let q = %chosen[c] in
            let shared = max(min(%e[b, p, 0, 1], %e[b, q, 0, 1]) - max(%e[b, p, 0, 0], %e[b, q, 0, 0]), 0.0) *
                         max(min(%e[b, p, 1, 1], %e[b, q, 1, 1]) - max(%e[b, p, 1, 0], %e[b, q, 1, 0]), 0.0) in
            let all = (%e[b, p, 0, 1] - %e[b, p, 0, 0]) * (%e[b, p, 1, 1] - %e[b, p, 1, 0]) +
                      (%e[b, q, 0, 1] - %e[b, q, 0, 0]) * (%e[b, q, 1, 1] - %e[b, q, 1, 0]) - shared in
            %kept[r, o] & (%overlap[] < shared / all) == false
        }} }}
        if %kept[r, o] {{ %chosen[%taken[]] = %order[r, o]  %taken[] = %taken[] + 1 }}
      }}
    }})",
      fmt::arg("rows", graph::text_of(batches * classes)), fmt::arg("n", graph::text_of(count)),
      fmt::arg("classes", graph::text_of(classes)),
      fmt::arg("scores_enough",
               node.has_input(4) ? "%least[] < %scores[r, %order[r, o], 0]" : "true"));
  const Expr zero = constant(DType::F32, 0);
  const Buffer kept = builder
                          .routine("suppress",
                                   {{"e", edges},
                                    {"scores", rows},
                                    {"order", order},
                                    {"most", setting(2, 0)},
                                    {"overlap", setting(3, zero)},
                                    {"least", setting(4, zero)}},
                                   {{"kept", DType::Bool, order.shape()}}, body)
                          .front();
  const Buffer found = graph::positions_where(builder, flat(node, kept));
  const Buffer box = pick(node, flat(node, order), 0, found);
  return builder.map({found.shape()[0], 3}, [&](const Indices& i) {
    const Indices at = unflatten_index(found({i[0]}), scores.shape());
    return select(eq(i[1], 0), at[0], select(eq(i[1], 1), at[1], box({i[0]})));
  });
}

}  // namespace

void add_selection_operators(OperatorTable& table) {
  table["Scatter"] = import_scatter_elements;
  table["ScatterElements"] = import_scatter_elements;
  table["ScatterND"] = import_scatter_nd;
  table["MaxUnpool"] = import_max_unpool;
  table["TopK"] = import_top_k;
  table["NonZero"] = import_non_zero;
  table["Compress"] = import_compress;
  table["Unique"] = import_unique;
  table["NonMaxSuppression"] = import_non_max_suppression;
}

}  // namespace weft::onnx_import
