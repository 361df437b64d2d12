/// The graph IR: typed, functional, in A-normal form. docs/graph-ir.md is its reference.
#pragma once

#include <unordered_set>
#include <variant>

#include "base/bytes.h"
#include "graph/virtual_device.h"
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
};

Constant constant_of(const std::vector<Scalar>& elements);

/// The same memory in another shape.
struct View {
  Buffer source;
};

struct Call {
  std::string callee;
  std::vector<Buffer> args;
};

struct Binding {
  std::vector<Value> results;  // Only a call may have several.
  std::variant<Constant, Formula, View, Call> op;

  const Buffer& tensor() const { return results.front().tensor; }
  Formula* formula() { return std::get_if<Formula>(&op); }
  const Formula* formula() const { return std::get_if<Formula>(&op); }
  std::vector<Buffer> operands() const;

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
};

/// The function that holds the work on weights alone.
constexpr std::string_view kInitFunction = "init";

/// How many bindings read each value. Being a result counts as one more.
std::unordered_map<Buffer, int64_t> count_users(const Function& function);

/// The values that depend on constants alone, and not on any parameter or symbol.
std::unordered_set<Buffer> find_weights(const Function& function);

void merge_location(Location& into, const Location& from);

/// Checks scopes and types. Throws an Error that names the fault.
void verify(const Module& module);

}  // namespace weft::graph
