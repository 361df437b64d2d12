#include "graph/passes/passes.h"

namespace weft::graph {
namespace {

using Renaming = std::unordered_map<Buffer, Buffer>;

Buffer renamed(const Renaming& names, const Buffer& tensor) {
  const auto found = names.find(tensor);
  return found != names.end() ? found->second : tensor;
}

/// Appends a copy of the callee's body to `caller`, and returns its results.
std::vector<Buffer> append_body(Function& caller, const Function& callee,
                                const std::vector<Buffer>& args) {
  constexpr size_t kMostBindings = 1 << 22;
  if (caller.body.size() + callee.body.size() > kMostBindings)
    fail("@{} would grow past {} values", caller.name, kMostBindings);
  Renaming names;
  for (size_t index = 0; index < args.size(); ++index)
    names[callee.params[index].tensor] = args[index];
  for (Binding binding : callee.body) {
    binding.replace_operands([&](const Buffer& operand) { return names.at(operand); });
    for (Value& result : binding.results) {
      const Buffer old = result.tensor;
      names[old] = result.tensor = Buffer(old.name(), old.type(), old.shape());
    }
    caller.body.push_back(std::move(binding));
  }
  caller.assumptions = concatenated(std::move(caller.assumptions), callee.assumptions);
  return mapped(callee.results, [&](const Result& result) { return names.at(result.tensor); });
}

}  // namespace

void inline_calls(Module& module) {
  bool changed = false;
  for (Function* function : module.graph_functions()) {
    Renaming names;
    for (Binding& binding : std::exchange(function->body, {})) {
      if (!names.empty())
        binding.replace_operands([&](const Buffer& operand) { return renamed(names, operand); });
      const Call* call = binding.call(Call::Kind::Function);
      if (call == nullptr) {
        function->body.push_back(std::move(binding));
        continue;
      }
      const std::vector<Buffer> results =
          append_body(*function, module.function(call->callee), call->args);
      for (size_t index = 0; index < results.size(); ++index)
        names[binding.results[index].tensor] = results[index];
      changed = true;
    }
    for (Result& result : function->results) {
      if (result.name.empty() && names.contains(result.tensor) && function == &module.main())
        result.name = result.tensor.name();
      result.tensor = renamed(names, result.tensor);
    }
  }
  if (!changed) return;
  // A weight that was an argument needs no copy now. Once those are gone, more values are weights.
  insert_copies(module);
  insert_copies(module);
  const std::unordered_set<std::string> called = module.called([](const Call&) { return true; });
  std::erase_if(module.functions,
                [&](const Function& function) { return !called.contains(function.name); });
}

}  // namespace weft::graph
