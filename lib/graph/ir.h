/// The graph IR: typed, functional, in A-normal form. docs/graph-ir.md is its reference.
#pragma once

#include <unordered_set>
#include <variant>

#include "base/bytes.h"
#include "loop/ir.h"

namespace weft::graph {

/// The model's nodes that a value comes from.
using Location = std::vector<std::string>;

struct Value {
  Buffer tensor;
  VirtualDevice virtual_device{};
  Location location{};
  /// For a parameter of the model: the session keeps it between runs, and callers never see it.
  bool is_cache = false;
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
  VirtualDevice from{};
};

/// A cache with its last rows replaced and more added, in the cache's own memory. That is what the
/// parameter holds in the next run.
struct Append {
  Buffer source;
  Buffer rows;
  Expr length;  // The symbol for how many positions the cache holds, and its next value.
  Expr next_length;
};

enum class Pins : uint8_t { Operand, Result, Both, Neither };

/// A note for plan_devices, whose value is its source's. The two may get different devices.
struct OnDevice {
  Buffer source;
  VirtualDevice device;
  Pins pins = Pins::Operand;
};

/// Several results make a tuple, whose fields are values of their own.
struct Call {
  enum class Kind : uint8_t {
    Function,
    /// The first argument, a bool, chooses `callee` or `otherwise`, which gets the rest.
    If,
    /// Runs while the first argument is true. The callee's results become its first arguments.
    While,
    Launch,  // Of a kernel.
    Init,    // Work on weights alone, done at compile time.
    Repack,  // Work on replaceable weights, done whenever one gets a value.
    /// Sequential work that no formula can state, such as a sort: `kernel`, run on the host.
    Routine,
    /// Gives the symbol named `callee` the value of the argument, an i64. The result means nothing.
    Measure,
  };

  Kind kind;
  std::string callee;
  std::vector<Buffer> args;
  std::string otherwise{};
  std::shared_ptr<const loop::Kernel> kernel{};

  /// Whether the callees are graphs like the main function.
  bool enters_graph() const { return kind <= Kind::While; }
  bool needs_host() const { return kind >= Kind::Routine; }
  std::vector<std::string> callees() const {
    if (needs_host()) return {};
    return kind == Kind::If ? std::vector{callee, otherwise} : std::vector{callee};
  }
  std::vector<Buffer> passed() const {
    return {args.begin() + (kind == Kind::If && !args.empty() ? 1 : 0), args.end()};
  }
};

struct Binding {
  std::vector<Value> results;  // Only a call may have several.
  std::variant<Constant, Formula, View, DeviceCopy, OnDevice, Append, Call> op;

  const Buffer& tensor() const { return results.front().tensor; }
  Formula* formula() { return std::get_if<Formula>(&op); }
  const Formula* formula() const { return std::get_if<Formula>(&op); }
  /// Null unless it is a call of this kind.
  const Call* call(Call::Kind kind) const {
    const auto* found = std::get_if<Call>(&op);
    return found != nullptr && found->kind == kind ? found : nullptr;
  }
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
  VirtualDevice virtual_device{};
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
  /// The pass that the pipeline stopped after, and will go on from. Empty for none.
  std::string after{};

  Function& main() { return functions.back(); }
  const Function& main() const { return functions.back(); }
  const Function& function(std::string_view name) const;
  /// "stem3", unless a function has that name already.
  std::string unused_name(std::string_view stem, size_t number) const;
  /// The names of the main function and of those that it reaches through the chosen calls.
  std::unordered_set<std::string> called(const std::function<bool(const Call&)>& follows) const;
  /// The main function and the graphs that it enters, callees first.
  std::vector<Function*> graph_functions();
};

/// A kernel on any device can take one of these as a scalar argument, so it needs no copy.
inline bool is_host_scalar(const Value& value) {
  return value.tensor.rank() == 0 && !value.virtual_device.is_gpu();
}

/// The parameters, and the results of all bindings.
std::unordered_map<Buffer, Value> values_of(const Function& function);

/// How many bindings read each value. Being a result counts as one more.
std::unordered_map<Buffer, int64_t> count_users(const Function& function);

/// The values that depend on constants alone, and not on any parameter or symbol. Those that would
/// take far more memory or time than the constants warrant are left to run time.
std::unordered_set<Buffer> find_weights(const Function& function);

bool reads_only(const Expr& expr, const std::unordered_set<Buffer>& tensors);

void merge_location(Location& into, const Location& from);

/// Checks scopes and types. Throws an Error that names the fault.
void verify(const Module& module);

}  // namespace weft::graph
