/// What an operator's importer sees of its node, and the table of those importers.
#pragma once

#include "graph/ops.h"
#include "onnx/file.h"

namespace weft::onnx_import {

using graph::Indices;

/// Thrown when an input must be known at compile time and is not.
struct UnknownValue {
  Buffer tensor;
  size_t input;
};

/// The graph that a node is in.
class Scope {
 public:
  virtual ~Scope() = default;
  /// Imports a subgraph, which sees this graph's values, and returns its outputs.
  virtual std::vector<Buffer> enter(const GraphData& subgraph,
                                    const std::vector<Buffer>& inputs) = 0;
  /// Sequences and optionals exist only during the import. A buffer that is no value stands for
  /// one.
  virtual Buffer make_container(std::vector<Buffer> items) = 0;
  virtual bool is_container(const Buffer& value) const = 0;
  virtual const std::vector<Buffer>& items_of(const Buffer& container) const = 0;
  /// Whether a value depends on more than a few integers among the model's inputs, which a caller
  /// could bind.
  virtual bool depends_on_data(const Buffer& value) const = 0;
  /// Whether a tensor of bytes stands for one of 4-bit integers.
  virtual bool holds_nibbles(const Buffer& value) const = 0;
};

class Node {
 public:
  Node(const NodeData& data, std::vector<Buffer> inputs, int64_t opset, graph::Builder& builder,
       Scope& scope)
      : graph(builder), scope(scope), opset(opset), data_(data), inputs_(std::move(inputs)) {}

  graph::Builder& graph;
  Scope& scope;
  const int64_t opset;

  bool has_input(size_t index) const { return index < inputs_.size() && inputs_[index]; }
  const Buffer& input(size_t index) const;
  /// These two refuse an input of another rank or shape.
  const Buffer& input(size_t index, size_t rank) const;
  Buffer input(size_t index, const Shape& shape) const;
  std::vector<Buffer> inputs() const;
  /// Containers too, and null for an input that is left out.
  const std::vector<Buffer>& operands() const { return inputs_; }
  /// The only element of an input.
  Expr scalar(size_t index) const;
  size_t output_count() const { return data_.outputs.size(); }
  bool wants_output(size_t index) const {
    return index < output_count() && !data_.outputs[index].empty();
  }

  /// The elements of a short input, as i64 expressions. They read it if the model computes it from
  /// data.
  std::vector<Expr> positions(size_t index) const;
  /// The same over symbols alone: those that depend on data are measured.
  std::vector<Expr> extents(size_t index) const;
  /// The elements of an input, as numbers.
  std::vector<int64_t> integers(size_t index) const;
  std::vector<double> reals(size_t index) const;
  /// The only element of an input, as an expression over symbols.
  Expr extent(size_t index) const;
  /// A list that was an attribute before the given opset, and is an optional input since.
  std::optional<std::vector<Expr>> list(std::string_view attribute, size_t input,
                                        int64_t since) const;

  bool has(std::string_view name) const { return data_.attributes.contains(name); }
  template <class Type>
  const Type& attribute(std::string_view name) const {
    const auto found = data_.attributes.find(name);
    if (found == data_.attributes.end()) fail("the attribute '{}' is missing", name);
    const Type* value = std::get_if<Type>(&found->second);
    if (value == nullptr) fail("the attribute '{}' has the wrong type", name);
    return *value;
  }
  int64_t integer(std::string_view name, int64_t otherwise) const { return get(name, otherwise); }
  double real(std::string_view name, double otherwise) const { return get(name, otherwise); }
  std::string text(std::string_view name, const std::string& otherwise) const {
    return get(name, otherwise);
  }
  std::vector<int64_t> integer_list(std::string_view name,
                                    const std::vector<int64_t>& otherwise) const {
    return get(name, otherwise);
  }

  /// One of `choices`, by default the first.
  std::string choice(std::string_view name, const std::vector<std::string>& choices) const;
  const GraphData& subgraph(std::string_view name) const {
    return *attribute<std::shared_ptr<const GraphData>>(name);
  }

  /// Axes from a list as above, counted from the front.
  std::optional<std::vector<int64_t>> axes(size_t input, int64_t since, size_t rank) const;

 private:
  template <class Type>
  Type get(std::string_view name, const Type& otherwise) const {
    return has(name) ? attribute<Type>(name) : otherwise;
  }

  const NodeData& data_;
  std::vector<Buffer> inputs_;
};

using Elements = std::vector<Expr>;

inline Expr like(const Expr& x, double value) { return constant(x.type(), value); }
inline Expr call(Op op, const Expr& x) { return Expr::make(op, {x}); }
inline Expr sigmoid(const Expr& x) { return like(x, 1) / (like(x, 1) + call(Op::Exp, -x)); }
inline Buffer widen(graph::Builder& builder, const Buffer& x) {
  return graph::convert(builder, x, graph::arithmetic_type(x.type()));
}
Expr gelu(const Expr& x, bool by_tanh);

/// An index from a tensor: negative ones count from the end, and the rest are checked.
Expr checked_index(Node& node, const Expr& element, const Expr& extent);
/// A clamped index needs at least one element to land on.
void require_elements(Node& node, const Expr& extent, const Buffer& indices);

/// An axis counted from the front. Refuses one that the rank does not have.
int64_t normalize_axis(int64_t axis, size_t rank);
/// from, from + 1, ... up to and without `to`.
std::vector<int64_t> axis_range(size_t from, size_t to);

/// One tensor or several.
struct Outputs : std::vector<Buffer> {
  // NOLINTBEGIN(google-explicit-constructor)
  Outputs(const Buffer& only) : std::vector<Buffer>{only} {}
  Outputs(std::vector<Buffer> all) : std::vector<Buffer>(std::move(all)) {}
  // NOLINTEND(google-explicit-constructor)
};

using Importer = std::function<Outputs(Node&)>;
using OperatorTable = std::map<std::string, Importer, std::less<>>;

void add_elementwise_operators(OperatorTable& table);
void add_shape_operators(OperatorTable& table);
void add_indexing_operators(OperatorTable& table);
void add_reduction_operators(OperatorTable& table);
void add_window_operators(OperatorTable& table);
void add_rearranging_operators(OperatorTable& table);
void add_sampling_operators(OperatorTable& table);
void add_algebra_operators(OperatorTable& table);
void add_selection_operators(OperatorTable& table);
void add_quantized_operators(OperatorTable& table);
void add_control_operators(OperatorTable& table);
void add_sequence_operators(OperatorTable& table);
void add_recurrent_operators(OperatorTable& table);
void add_microsoft_operators(OperatorTable& table);
void add_microsoft_quantized_operators(OperatorTable& table);
void add_microsoft_attention_operators(OperatorTable& table);

const OperatorTable& operators();

}  // namespace weft::onnx_import
