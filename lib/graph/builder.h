#pragma once

#include "graph/known_values.h"

namespace weft::graph {

using Indices = std::vector<Expr>;

/// Appends primitives to a function.
///
///   Buffer y = builder.map(x.shape(), [&](const Indices& i) { return x(i) * x(i); });
class Builder {
 public:
  using Element = std::function<Expr(const Indices& spatial)>;
  using Term = std::function<Expr(const Indices& spatial, const Indices& reduce)>;

  /// Sets the name and location of the values that follow.
  void start_node(std::string value_name, std::string node_name);

  Buffer parameter(std::string name, DType type, Shape shape, VirtualDevice device = {});
  /// A parameter that one result extends along an axis, and that the session is to keep.
  Buffer cache(std::string name, DType type, Shape shape);
  bool is_cache(const Buffer& tensor) const;
  Buffer constant(const std::vector<int64_t>& shape, std::span<const float> elements);
  Buffer constant(DType type, const std::vector<int64_t>& shape, Bytes bytes,
                  std::string replaceable_as = {});
  /// A tensor with the given expressions over symbols as its elements.
  Buffer from_elements(DType type, const Shape& shape, const std::vector<Expr>& elements);

  Buffer map(const Shape& shape, const Element& element);
  Buffer reduce(Op combiner, const Shape& shape, const Shape& over, const Term& term);
  /// Each term must be the product of two loads.
  Buffer contract(const Shape& shape, const Shape& over, const Term& term);

  /// The value of `x`, with a note on where it, the result, both or neither must be.
  Buffer on_device(const Buffer& x, VirtualDevice device, Pins pins = Pins::Operand);
  Buffer device_copy(const Buffer& x, VirtualDevice from, VirtualDevice to);

  /// Adds a call, whose results have the types and shapes of `like`.
  std::vector<Buffer> call(Call call, const std::vector<Buffer>& like);
  /// Runs loop IR text on the host. The text knows the arguments and results by the given names.
  std::vector<Buffer> routine(std::string_view name,
                              const std::vector<std::pair<std::string, Buffer>>& args,
                              const std::vector<Buffer>& results, std::string_view body);
  /// A symbol for an extent that is known only once `count` has been computed. One that reads no
  /// tensor stays as it is.
  Expr measure(const Expr& count);

  /// Where the values of a branch or a loop's body begin.
  struct Mark {
    size_t bindings;
    size_t assumptions;
  };
  Mark mark() const { return {function_.body.size(), function_.assumptions.size()}; }
  /// Takes all that was added since `start` into a function, with copies of the weights that it
  /// reads. Its parameters are the other values that it reads and does not define.
  Function take_function(Mark start, const std::vector<Buffer>& results);
  /// Adds a function to the module, and returns its name.
  std::string define(Function function);

  /// Relies on `condition`: refuses at once if it cannot hold, and checks it at run time if it may
  /// not. `reason` says what is wrong when it does not.
  void assume(const Expr& condition, const std::string& reason);

  const KnownValues& known() const { return known_; }
  const Function& function() const { return function_; }
  Module finish(std::vector<Result> results);

 private:
  Buffer add_formula(Formula::Kind kind, Op combiner, const Shape& shape, const Shape& over,
                     const Term& term);
  Buffer add(DType type, Shape shape, decltype(Binding::op) op);

  Function function_{"main"};
  std::vector<Function> functions_;
  int64_t names_given_ = 0;
  KnownValues known_;
  std::vector<std::pair<Expr, size_t>>
      measured_;  // Each count, and where its Measure is in the body.
  std::unordered_set<Expr> assumed_;
  std::string value_name_ = "v";
  std::string node_name_;
};

}  // namespace weft::graph
