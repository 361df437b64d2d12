/// RNN, GRU and LSTM.
#include "graph/control.h"
#include "onnx/node.h"

namespace weft::onnx_import {
namespace {

using graph::widened;
using States = std::vector<Buffer>;

enum Input : uint8_t { kX, kW, kR, kBias, kLengths, kFirstState, kPeepholes = 7 };

/// One direction of a layer. Gates lie side by side along the last axis.
class Direction {
 public:
  Direction(Node& node, const Buffer& x, int64_t number, int64_t gates,
            std::vector<std::string> activations)
      : node(node),
        number(number),
        batch(x.shape()[1]),
        hidden(node.input(kR, 3).shape()[2]),
        gates_(gates),
        activations_(std::move(activations)) {
    if (node.has("activations")) {
      const auto& names = node.attribute<std::vector<std::string>>("activations");
      for (size_t index = 0; index < activations_.size(); ++index)
        activations_[index] =
            names.at(std::min(number * activations_.size() + index, names.size() - 1));
    }
    const Buffer weights = widen(node.graph, graph::take(node.graph, node.input(kW), 0, number));
    from_inputs_ = graph::matmul(node.graph, x, graph::transpose(node.graph, weights, {1, 0}));
  }

  Expr activate(size_t which, Expr x) const {
    if (node.has("clip"))
      x = clamp(x, like(x, -node.real("clip", 0)), like(x, node.real("clip", 0)));
    const std::string& name = activations_[which];
    if (name == "Sigmoid") return sigmoid(x);
    if (name == "Tanh") return call(Op::Tanh, x);
    if (name != "Relu") fail("the activation '{}' is not supported", name);
    return max(x, like(x, 0));
  }

  /// `state` times the recurrent weights of some gates.
  Buffer recur(const Buffer& state, int64_t first, int64_t count) const {
    const Buffer weights = graph::slice(
        node.graph, widen(node.graph, graph::take(node.graph, node.input(kR), 0, number)), 0,
        hidden * first, hidden * count);
    return graph::matmul(node.graph, state, graph::transpose(node.graph, weights, {1, 0}));
  }

  /// A gate's share from the input and from `recurred`, whose first gate is `first`, each with its
  /// bias.
  Expr input(int64_t gate, const Indices& i) const {
    return biased(from_inputs_({time(i[0]), i[0], hidden * gate + i[1]}), gate, i);
  }
  Expr recurrent(const Buffer& recurred, int64_t gate, const Indices& i, int64_t first = 0) const {
    return biased(recurred({i[0], hidden * (gate - first) + i[1]}), gates_ + gate, i);
  }
  Buffer state(const graph::Builder::Element& element) const {
    return node.graph.map({batch, hidden}, element);
  }

  Node& node;
  const int64_t number;
  const Expr batch;
  const Expr hidden;
  std::function<Expr(const Expr& row)> time;

 private:
  Expr biased(const Expr& sum, int64_t part, const Indices& i) const {
    return node.has_input(kBias) ? sum + widened(node.input(kBias)({number, hidden * part + i[1]}))
                                 : sum;
  }

  int64_t gates_;
  std::vector<std::string> activations_;
  Buffer from_inputs_;
};

States rnn_step(const Direction& layer, const States& states) {
  const Buffer recurred = layer.recur(states[0], 0, 1);
  return {layer.state([&](const Indices& i) {
    return layer.activate(0, layer.input(0, i) + layer.recurrent(recurred, 0, i));
  })};
}

States gru_step(const Direction& layer, const States& states) {
  const Buffer& before = states[0];
  const bool resets_late = layer.node.integer("linear_before_reset", 0) != 0;
  const Buffer recurred = layer.recur(before, 0, resets_late ? 3 : 2);
  const auto gate = [&](int64_t which, const Indices& i) {
    return layer.activate(0, layer.input(which, i) + layer.recurrent(recurred, which, i));
  };
  const Buffer reset =
      resets_late
          ? Buffer()
          : layer.recur(layer.state([&](const Indices& i) { return gate(1, i) * before(i); }), 2,
                        1);
  return {layer.state([&](const Indices& i) {
    const Expr past = resets_late ? gate(1, i) * layer.recurrent(recurred, 2, i)
                                  : layer.recurrent(reset, 2, i, 2);
    return (like(past, 1) - gate(0, i)) * layer.activate(1, layer.input(2, i) + past) +
           gate(0, i) * before(i);
  })};
}

States lstm_step(const Direction& layer, const States& states) {
  enum Gate : uint8_t { kIn, kOut, kForget, kCell };
  const Node& node = layer.node;
  const Buffer recurred = layer.recur(states[0], 0, 4);
  const auto gate = [&](Gate which, const Indices& i, const Buffer& cell) {
    Expr sum = layer.input(which, i) + layer.recurrent(recurred, which, i);
    if (which != kCell && node.has_input(kPeepholes))
      sum = sum +
            widened(node.input(kPeepholes)({layer.number, layer.hidden * int64_t{which} + i[1]})) *
                cell(i);
    return layer.activate(which == kCell ? 1 : 0, sum);
  };
  const Buffer cell = layer.state([&](const Indices& i) {
    const Expr in = gate(kIn, i, states[1]);
    const Expr keep =
        node.integer("input_forget", 0) != 0 ? like(in, 1) - in : gate(kForget, i, states[1]);
    return keep * states[1](i) + in * gate(kCell, i, states[1]);
  });
  return {layer.state(
              [&](const Indices& i) { return gate(kOut, i, cell) * layer.activate(2, cell(i)); }),
          cell};
}

struct Layer {
  int64_t gates;
  int64_t states;
  std::vector<std::string> activations;
  States (*step)(const Direction&, const States&);
};

/// The last states, and then the outputs [time, batch, hidden].
States run_direction(Node& node, const Layer& kind, const Buffer& x, const States& initial,
                     int64_t number, bool backwards) {
  Direction layer(node, x, number, kind.gates, kind.activations);
  const Expr steps = x.shape()[0];
  const auto length = [&](const Expr& row) {
    return node.has_input(kLengths) ? clamp(cast(DType::I64, node.input(kLengths)({row})), 0, steps)
                                    : steps;
  };
  const auto turned = [&](const Expr& step, const Expr& row) {
    return backwards ? max(length(row) - 1 - step, 0) : step;
  };
  States results = graph::repeat(
      node.graph, steps, boolean(true), initial, [&](const Expr& step, const States& states) {
        layer.time = [&](const Expr& row) { return turned(step, row); };
        States next = kind.step(layer, states);
        for (size_t index = 0; index < next.size() && node.has_input(kLengths); ++index) {
          next[index] = layer.state([&](const Indices& i) {
            return select(lt(step, length(i[0])), next[index](i), states[index](i));
          });
        }
        return graph::Iteration{next, node.wants_output(0) ? States{next[0]} : States()};
      });
  if (!node.wants_output(0)) return results;
  results.back() = node.graph.map(results.back().shape(), [&](const Indices& i) {
    return select(lt(i[0], length(i[1])), results.back()({turned(i[0], i[1]), i[1], i[2]}),
                  constant(x.type(), 0));
  });
  return results;
}

Outputs import_layer(Node& node, const Layer& kind) {
  const std::string direction = node.choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = direction == "bidirectional" ? 2 : 1;
  const int64_t batch_first = node.integer("layout", 0) != 0 ? 1 : 0;
  const Buffer x =
      graph::move_axis(node.graph, widen(node.graph, node.input(kX, 3)), batch_first, 0);
  const Expr batch = x.shape()[1];
  const Expr hidden = node.input(kR, 3).shape()[2];
  node.input(kW, Shape{directions, hidden * kind.gates, x.shape()[2]});
  node.input(kR, Shape{directions, hidden * kind.gates, hidden});
  if (node.has_input(kBias)) node.input(kBias, Shape{directions, hidden * kind.gates * 2});
  if (node.has_input(kLengths)) node.input(kLengths, Shape{batch});
  if (node.has_input(kPeepholes)) node.input(kPeepholes, Shape{directions, hidden * 3});

  std::vector<States> parts;
  for (int64_t number = 0; number < directions; ++number) {
    const States initial =
        mapped(axis_range(kFirstState, kFirstState + kind.states), [&](int64_t input) {
          if (!node.has_input(input))
            return graph::filled(node.graph, {batch, hidden}, constant(x.type(), 0));
          const Buffer all = node.input(input, batch_first != 0 ? Shape{batch, directions, hidden}
                                                                : Shape{directions, batch, hidden});
          return node.graph.map(
              {batch, hidden},
              widen(node.graph, graph::take(node.graph, all, batch_first, number)));
        });
    const States results =
        run_direction(node, kind, x, initial, number, number == 1 || direction == "reverse");
    parts.resize(results.size());
    for (size_t index = 0; index < results.size(); ++index)
      parts[index].push_back(graph::convert(node.graph, results[index], node.input(kX).type()));
  }
  States outputs = {node.wants_output(0)
                        ? graph::move_axis(node.graph, graph::stack(node.graph, parts.back(), 1), 2,
                                           batch_first != 0 ? 0 : 2)
                        : Buffer()};
  for (int64_t state = 0; state < kind.states; ++state)
    outputs.push_back(graph::stack(node.graph, parts[state], batch_first));
  return outputs;
}

}  // namespace

void add_recurrent_operators(OperatorTable& table) {
  table["RNN"] = [](Node& node) { return import_layer(node, {1, 1, {"Tanh"}, rnn_step}); };
  table["GRU"] = [](Node& node) {
    return import_layer(node, {3, 1, {"Sigmoid", "Tanh"}, gru_step});
  };
  table["LSTM"] = [](Node& node) {
    return import_layer(node, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, lstm_step});
  };
}

}  // namespace weft::onnx_import
