/// The com.microsoft attention operators. Heads are [batch, head, position, feature] throughout.
#include <cmath>

#include "arith/simplify.h"
#include "onnx/node.h"

namespace weft::onnx_import {
namespace {

using graph::widened;

Buffer split_heads(Node& node, const Buffer& x, const Expr& heads) {
  if (x.rank() == 4) return widen(node.graph, x);
  if (x.rank() != 3 || heads.as_integer().value_or(1) < 1)
    fail("shape {} cannot be split into {} heads", x.shape(), heads);
  const Shape& shape = x.shape();
  return graph::move_axis(node.graph,
                          graph::reshape(node.graph, widen(node.graph, x),
                                         {shape[0], shape[1], heads, simplify(shape[2] / heads)}),
                          2, 1);
}

Buffer merge_heads(Node& node, const Buffer& x) {
  const Shape& shape = x.shape();
  const Buffer merged = graph::reshape(node.graph, graph::move_axis(node.graph, x, 1, 2),
                                       {shape[0], shape[2], shape[1] * shape[3]});
  return graph::convert(node.graph, merged, node.input(0).type());
}

using Position = std::function<Expr(const Expr& batch, const Expr& step)>;

/// Turns pairs of features by the angles in inputs `tables` (cosines) and `tables + 1` (sines).
Buffer rotate(Node& node, const Buffer& x, size_t tables, bool interleaved,
              const Position& position) {
  const Buffer& cosines = node.input(tables, 2);
  const Buffer sines = node.input(tables + 1, cosines.shape());
  const int64_t turned = node.integer("rotary_embedding_dim", 0);
  const Expr half = turned > 0 ? Expr(turned / 2) : cosines.shape()[1];
  node.graph.assume(
      le(half, cosines.shape()[1]) & le(half * 2, x.shape()[3]) & lt(0, cosines.shape()[0]),
      fmt::format("tables of shape {} do not fit heads of {}", cosines.shape(), x.shape()[3]));
  return node.graph.map(x.shape(), [&](const Indices& i) {
    const Expr is_second = interleaved ? i[3] % 2 : i[3] / half;
    const Expr partner =
        x({i[0], i[1], i[2], i[3] + (1 - is_second * 2) * (interleaved ? 1 : half)});
    const Indices at = {Expr::make(Op::CheckIndex, {position(i[0], i[2]), cosines.shape()[0]}),
                        interleaved ? i[3] / 2 : i[3] % half};
    const Expr cross = partner * widened(sines(at));
    return if_else(lt(i[3], half * 2),
                   x(i) * widened(cosines(at)) + select(eq(is_second, 0), -cross, cross), x(i));
  });
}

/// Softmax(adjust(scaled q k)) v, then `k` and `v` as the cache for the next step.
/// Several heads of `q` may share one of `k` and `v`.
Outputs attend(Node& node, const Buffer& q, const Buffer& all_keys, const Buffer& all_values,
               const std::function<Expr(const Indices&, const Expr&)>& adjust) {
  const Buffer k = widen(node.graph, all_keys);
  const Buffer v = widen(node.graph, all_values);
  const Shape& shape = q.shape();
  const Expr keys = k.shape()[2];
  const Expr shared = k.shape()[1];
  node.graph.assume(
      eq(k.shape()[0], shape[0]) & eq(v.shape()[0], shape[0]) & eq(shape[1] % shared, 0) &
          eq(v.shape()[1], shared) & eq(v.shape()[2], keys) & eq(k.shape()[3], shape[3]),
      fmt::format("queries {}, keys {} and values {} do not fit", shape, k.shape(), v.shape()));
  const Expr group = shape[1] / shared;
  const Shape rows = {shape[0], shared, group, shape[2]};
  const Buffer products = node.graph.contract(
      concatenated(rows, {keys}), {shape[3]}, [&](const Indices& i, const Indices& r) {
        return q({i[0], i[1] * group + i[2], i[3], r[0]}) * k({i[0], i[1], i[4], r[0]});
      });
  const Expr one = constant(q.type(), 1);
  const Expr scale = node.real("scale", 0) != 0 ? like(one, node.real("scale", 0))
                                                : one / call(Op::Sqrt, cast(q.type(), shape[3]));
  const Buffer scores = node.graph.map(products.shape(), [&](const Indices& i) {
    return adjust({i[0], i[1] * group + i[2], i[3], i[4]}, products(i) * scale);
  });
  const Buffer weights = graph::softmax(node.graph, scores, {4});
  const Buffer result = node.graph.contract(
      concatenated(rows, {v.shape()[3]}), {keys}, [&](const Indices& i, const Indices& r) {
        return weights({i[0], i[1], i[2], i[3], r[0]}) * v({i[0], i[1], r[0], i[4]});
      });
  const Buffer output = merge_heads(
      node, graph::reshape(node.graph, result, {shape[0], shape[1], shape[2], v.shape()[3]}));
  return std::vector{output, graph::convert(node.graph, all_keys, output.type()),
                     graph::convert(node.graph, all_values, output.type())};
}

/// New positions after those of an input.
Buffer extend(Node& node, size_t past, const Buffer& x) {
  return graph::concatenate(
      node.graph, {node.input(past, 4), graph::convert(node.graph, x, node.input(past).type())}, 2);
}

void refuse_inputs_from(const Node& node, size_t first) {
  for (size_t input = first; input < node.operands().size(); ++input) {
    if (node.has_input(input)) fail("input {} is not supported", input);
  }
}

Outputs import_rotary_embedding(Node& node) {
  const Buffer& x = node.input(0);
  const int64_t heads = node.integer("num_heads", 0);
  const Buffer split = split_heads(
      node, x,
      heads > 0 || x.rank() != 3 ? Expr(heads) : x.shape()[2] / (node.input(2, 2).shape()[1] * 2));
  const bool is_offset = node.input(1).rank() < 2;
  if (!is_offset) node.input(1, Shape{split.shape()[0], split.shape()[2]});
  const Buffer result =
      rotate(node, split, 2, node.integer("interleaved", 0) != 0,
             [&](const Expr& batch, const Expr& step) {
               return is_offset ? node.scalar(1) + step : node.input(1)({batch, step});
             });
  return x.rank() == 3 ? merge_heads(node, result) : graph::convert(node.graph, result, x.type());
}

Outputs import_multi_head_attention(Node& node) {
  enum Input : uint8_t { kBias = 3, kMask, kScoreBias, kPast };
  refuse_inputs_from(node, kPast + 2);
  std::vector<Buffer> parts;
  Expr offset = 0;
  for (size_t input = 0; input < 3; ++input) {
    Buffer x = node.input(input);
    if (x.rank() == 3 && node.has_input(kBias)) {
      const Buffer bias = graph::slice(node.graph, node.input(kBias, 1), 0, offset, x.shape()[2]);
      offset = offset + x.shape()[2];
      x = graph::add(node.graph, x, bias);
    }
    x = split_heads(node, x, node.attribute<int64_t>("num_heads"));
    if (input > 0 && node.has_input(kPast + input - 1)) x = extend(node, kPast + input - 1, x);
    parts.push_back(x);
  }
  const Shape all = {parts[0].shape()[0], parts[0].shape()[1], parts[0].shape()[2],
                     parts[1].shape()[2]};
  if (node.has_input(kMask))
    node.input(kMask, node.input(kMask).rank() == 1 ? Shape{all[0]} : Shape{all[0], all[3]});
  if (node.has_input(kScoreBias))
    graph::broadcast_shape(node.graph, {node.input(kScoreBias, 4).shape(), all});
  return attend(node, parts[0], parts[1], parts[2], [&](const Indices& i, Expr score) {
    if (node.has_input(kScoreBias))
      score = score + widened(node.input(kScoreBias)(
                          graph::broadcast_indices(node.input(kScoreBias).shape(), i)));
    if (node.has_input(kMask)) {
      const Buffer& mask = node.input(kMask);
      const Expr counts = mask.rank() == 1 ? lt(i[3], cast(DType::I64, mask({i[0]})))
                                           : lt(constant(mask.type(), 0), mask({i[0], i[3]}));
      score = select(counts, score, score + like(score, node.real("mask_filter_value", -10000)));
    }
    return node.integer("unidirectional", 0) != 0
               ? select(le(i[3], i[2] + all[3] - all[2]), score, like(score, -INFINITY))
               : score;
  });
}

Outputs import_group_query_attention(Node& node) {
  enum Input : uint8_t { kPast = 3, kLastPositions = 5, kTotal, kTables };
  refuse_inputs_from(node, kTables + 2);
  if (node.integer("smooth_softmax", 0) == 1) fail("'smooth_softmax' is not supported");
  const std::array heads = {node.attribute<int64_t>("num_heads"),
                            node.attribute<int64_t>("kv_num_heads"),
                            node.attribute<int64_t>("kv_num_heads")};
  const Expr steps = node.input(0, 3).shape()[1];
  const Buffer last =
      graph::reshape(node.graph, node.input(kLastPositions), {node.input(0).shape()[0]});
  const Expr total = simplify(cast(DType::I64, node.scalar(kTotal)));
  const Expr room = max(total, node.has_input(kPast) ? node.input(kPast, 4).shape()[2] : steps);
  const Expr length = node.graph.measure(room);
  // A first prompt starts at 0, however much of it is padding.
  const bool appends = node.has_input(kPast) && node.graph.is_cache(node.input(kPast));
  const auto given_start = [&](const Expr& batch) {
    return select(eq(total, steps), 0,
                  clamp(cast(DType::I64, last({batch})) + 1 - steps, 0, length));
  };
  const auto start = [&](const Expr& batch) {
    return appends ? node.input(kPast, 4).shape()[2] : given_start(batch);
  };

  std::vector<Buffer> parts;
  for (size_t input = 0; input < 3; ++input) {
    Buffer x =
        node.has_input(1)
            ? split_heads(node, node.input(input, 3), heads[input])
            : graph::slice(node.graph, split_heads(node, node.input(0), heads[0] + 2 * heads[1]), 1,
                           std::array<int64_t, 3>{0, heads[0], heads[0] + heads[1]}[input],
                           heads[input]);
    if (input < 2 && node.integer("do_rotary", 0) != 0) {
      x = rotate(node, x, kTables, node.integer("rotary_interleaved", 0) != 0,
                 [&](const Expr& batch, const Expr& step) { return start(batch) + step; });
    }
    if (input > 0 && appends) {
      parts.push_back(extend(node, kPast + input - 1, x));
      continue;
    }
    const Shape shape = x.shape();
    const Buffer past =
        input > 0 && node.has_input(kPast)
            ? node.input(kPast + input - 1,
                         Shape{shape[0], shape[1], node.input(kPast).shape()[2], shape[3]})
            : Buffer();
    parts.push_back(
        input == 0
            ? x
            : node.graph.map({shape[0], shape[1], length, shape[3]}, [&](const Indices& i) {
                const Expr step = i[2] - start(i[0]);
                const Expr zero = constant(x.type(), 0);
                const Expr old =
                    past ? if_else(lt(step, 0) & lt(i[2], past.shape()[2]), widened(past(i)), zero)
                         : zero;
                return if_else(le(0, step) & lt(step, steps), x({i[0], i[1], step, i[3]}), old);
              }));
  }
  // Every sequence must go on at the end of a cache. One that does not counts as a bad index.
  if (appends) {
    const Buffer queries = parts[0];
    parts[0] = node.graph.map(queries.shape(), [&](Indices i) {
      i[0] = Expr::make(Op::CheckIndex,
                        {select(eq(given_start(i[0]), start(i[0])), i[0], -1), queries.shape()[0]});
      return queries(i);
    });
  }
  const int64_t window = node.integer("local_window_size", -1);
  const double cap = node.real("softcap", 0);
  return attend(node, parts[0], parts[1], parts[2], [&](const Indices& i, const Expr& score) {
    const Expr age = start(i[0]) + i[2] - i[3];
    return select(le(0, age) & (window < 0 ? boolean(true) : lt(age, window)),
                  cap > 0 ? like(score, cap) * call(Op::Tanh, score / like(score, cap)) : score,
                  like(score, -INFINITY));
  });
}

}  // namespace

void add_microsoft_attention_operators(OperatorTable& table) {
  table["com.microsoft.RotaryEmbedding"] = import_rotary_embedding;
  table["com.microsoft.MultiHeadAttention"] = import_multi_head_attention;
  table["com.microsoft.GroupQueryAttention"] = import_group_query_attention;
}

}  // namespace weft::onnx_import
