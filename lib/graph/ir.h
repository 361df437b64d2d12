/// The graph IR: typed, functional, in A-normal form. docs/graph-ir.md is its reference.
#pragma once

#include <unordered_set>
#include <variant>

#include "base/bytes.h"
#include "loop/formula.h"

namespace weft::graph {

/// The model's nodes that a value comes from.
using Location = std::vector<std::string>;

struct Value {
  Buffer tensor;
  VirtualDevice virtual_device{};
  Location location{};
};

/// Row-major elements, usually in a mapped file.
struct Constant {
  Bytes bytes;
  /// The name by which callers may give it another value. Empty if they may not.
  std::string replaceable_as{};
};

Constant constant_of(const std::vector<Scalar>& elements);

/// The same memory in another shape.
struct View {
  Buffer source;
};

/// The same elements on the result's device.
struct DeviceCopy {
  Buffer source;
};

struct Call {
  std::string callee;
  std::vector<Buffer> args;
};

struct Binding {
  std::vector<Value> results;  // Only a call may have several.
  std::variant<Constant, Formula, View, DeviceCopy, Call> op;

  const Buffer& tensor() const { return results.front().tensor; }
  Formula* formula() { return std::get_if<Formula>(&op); }
  const Formula* formula() const { return std::get_if<Formula>(&op); }
  const VirtualDevice& device() const { return results.front().virtual_device; }
  std::vector<Buffer> operands() const;
  void replace_operands(const std::function<Buffer(const Buffer&)>& replacement);

  /// A binding for a helper of this one: on the same device, from the same nodes.
  Binding helper(std::string_view suffix, Formula formula) const;
};

/// A fact about symbols that the graph relies on. It is checked when the model runs.
struct Assumption {
  Expr condition;
  std::string reason;
};

struct Result {
  Buffer tensor;
  std::string name{};  // Of a model's output.
};

struct Function {
  std::string name;
  std::vector<Value> params{};
  std::vector<Assumption> assumptions{};
  std::vector<Binding> body{};
  std::vector<Result> results{};
};

/// The model is the last function. Each function calls only those before it.
struct Module {
  std::vector<Function> functions;

  Function& main() { return functions.back(); }
  const Function& main() const { return functions.back(); }
  const Function& function(std::string_view name) const;
};

/// The work on weights alone is in @init, which runs at compile time, and in @repack1, @repack2 and
/// so on, which run whenever a replaceable weight gets a value.
constexpr std::string_view kInitFunction = "init";
constexpr std::string_view kRepackPrefix = "repack";
inline bool works_on_weights(std::string_view function) {
  return function == kInitFunction || function.starts_with(kRepackPrefix);
}

/// A kernel on any device can take one of these as a scalar argument, so it needs no copy.
inline bool is_host_scalar(const Value& value) {
  return value.tensor.rank() == 0 && !value.virtual_device.is_gpu();
}

/// The parameters, and the results of all bindings.
std::unordered_map<Buffer, Value> values_of(const Function& function);

/// How many bindings read each value. Being a result counts as one more.
std::unordered_map<Buffer, int64_t> count_users(const Function& function);

/// The values that depend on constants alone, and not on any parameter or symbol.
std::unordered_set<Buffer> find_weights(const Function& function);

void merge_location(Location& into, const Location& from);

/// Checks scopes and types. Throws an Error that names the fault.
void verify(const Module& module);

}  // namespace weft::graph
