#include "graph/ir.h"

#include "arith/simplify.h"

namespace weft::graph {
namespace {

bool same_type(const Buffer& a, const Buffer& b) {
  return a.type() == b.type() && a.shape() == b.shape();
}

void verify_binding(const Binding& binding,
                    const std::unordered_map<std::string, const Function*>& callees) {
  if (const auto* call = std::get_if<Call>(&binding.op)) {
    for (const std::string& name : call->callees()) {
      const auto callee = callees.find(name);
      if (callee == callees.end()) fail("@{} is called before it is defined", name);
      if (!std::ranges::equal(call->passed(), callee->second->params, same_type, {},
                              &Value::tensor) ||
          !std::ranges::equal(binding.results, callee->second->results, same_type, &Value::tensor,
                              &Result::tensor)) {
        fail("a call does not match the signature of @{}", name);
      }
    }
    if (call->kind == Call::Kind::Routine &&
        (!std::ranges::equal(call->args, call->kernel->inputs, same_type) ||
         !std::ranges::equal(binding.results, call->kernel->outputs, same_type, &Value::tensor))) {
      fail("the routine @{} does not match its kernel", call->callee);
    }
    if (call->kind == Call::Kind::Measure &&
        (call->args.size() != 1 || !same_type(call->args[0], Buffer("", DType::I64, {})))) {
      fail("${} must be measured from one i64[]", call->callee);
    }
    if (call->kind != Call::Kind::If && call->kind != Call::Kind::While) return;
    if (call->args.empty() || call->args[0].type() != DType::Bool || call->args[0].rank() != 0)
      fail("the condition for @{} is not a bool[]", call->callee);
    const auto unmatched =
        std::ranges::mismatch(binding.results, call->args, same_type, &Value::tensor).in1;
    if (call->kind == Call::Kind::While && unmatched != binding.results.end())
      fail("the results of @{} are not like its first parameters", call->callee);
    return;
  }
  if (binding.results.size() != 1) fail("only a call may have several results");
  const Buffer& result = binding.tensor();
  if (const Formula* formula = binding.formula()) verify(*formula, result);
  if (const auto* constant = std::get_if<Constant>(&binding.op)) {
    const auto shape = static_shape(result.shape());
    if (!shape || byte_size(result.type(), *shape) != std::ssize(constant->bytes)) {
      fail("the data of %{} does not fill its shape", result.name());
    }
  }
  const bool copies = std::holds_alternative<DeviceCopy>(binding.op) ||
                      std::holds_alternative<OnDevice>(binding.op);
  if (copies && !same_type(binding.operands().front(), result)) {
    fail("%{} differs from its source in type or shape", result.name());
  }
  if (const auto* append = std::get_if<Append>(&binding.op)) {
    const auto has_like_rows = [&](const Buffer& other) {
      return other.type() == result.type() && other.rank() > 0 && other.rank() == result.rank() &&
             std::equal(other.shape().begin() + 1, other.shape().end(), result.shape().begin() + 1);
    };
    if (!std::ranges::all_of(binding.operands(), has_like_rows) || !append->length.is(Op::Symbol))
      fail("the rows of %{} differ from those of its operands, or its length is no symbol",
           result.name());
  }
  if (const auto* view = std::get_if<View>(&binding.op)) {
    if (view->source.type() != result.type() ||
        simplify(product(view->source.shape()) - product(result.shape())) != 0) {
      fail("the view %{} differs from its source in type or size", result.name());
    }
  }
}

void verify_function(const Function& function,
                     const std::unordered_map<std::string, const Function*>& callees) {
  std::unordered_set<Buffer> defined;
  const auto define = [&](const Value& value) {
    if (!defined.insert(value.tensor).second) fail("%{} is defined twice", value.tensor.name());
    for (const Expr& extent : value.tensor.shape()) {
      if (extent.reads_memory() || extent.as_integer().value_or(0) < 0) {
        fail("%{} has the invalid extent {}", value.tensor.name(), extent);
      }
    }
  };
  const auto use = [&](const Buffer& tensor) {
    if (!defined.contains(tensor)) fail("%{} is used before it is defined", tensor.name());
  };
  std::ranges::for_each(function.params, define);
  for (const Assumption& assumption : function.assumptions) {
    if (assumption.condition.type() != DType::Bool || assumption.condition.reads_memory()) {
      fail("an assumption must be a condition on symbols");
    }
  }
  for (const Binding& binding : function.body) {
    std::ranges::for_each(binding.operands(), use);
    verify_binding(binding, callees);
    std::ranges::for_each(binding.results, define);
  }
  for (const Result& result : function.results) use(result.tensor);
}

/// What a compile may spend on constants alone. docs/limits.md states it.
class FoldingBudget {
 public:
  bool allows(const Binding& binding) {
    double bytes = 0;
    for (const Value& result : binding.results)
      bytes += count_of(result.tensor.shape()) * static_cast<double>(size_of(result.tensor.type()));
    const Formula* formula = binding.formula();
    if (formula == nullptr && !binding.call(Call::Kind::Routine)) {
      stored_ += std::holds_alternative<View>(binding.op) ? 0 : bytes;
      return true;
    }
    const double steps = formula != nullptr ? count_of(extents_of(formula->all_axes())) : bytes;
    if (bytes > 0x1p28 + 16 * stored_ || bytes_ + bytes > 0x1p31 + 256 * stored_ ||
        steps_ + steps > 0x1p35 + 1024 * stored_)
      return false;
    bytes_ += bytes;
    steps_ += steps;
    return true;
  }

 private:
  static double count_of(const Shape& shape) {
    double count = 1;
    for (const Expr& extent : shape) count *= static_cast<double>(extent.as_integer().value_or(1));
    return count;
  }

  double stored_ = 0;
  double bytes_ = 0;
  double steps_ = 0;
};

}  // namespace

Constant constant_of(const std::vector<Scalar>& elements) {
  std::string bytes;
  for (const Scalar& element : elements) {
    bytes.resize(bytes.size() + size_of(element.type()));
    element.write(&bytes[bytes.size() - size_of(element.type())]);
  }
  return {Bytes(std::move(bytes))};
}

std::vector<Buffer> Binding::operands() const {
  return std::visit(
      Match{[](const Constant&) { return std::vector<Buffer>(); },
            [](const Formula& formula) { return buffers_read(formula.value); },
            [](const auto& other) { return std::vector{other.source}; },
            [](const Append& append) { return std::vector{append.source, append.rows}; },
            [](const Call& call) { return call.args; }},
      op);
}

void Binding::replace_operands(const std::function<Buffer(const Buffer&)>& replacement) {
  const auto replace_load = [&](const Expr& node) {
    return node.is(Op::Load) ? replacement(node.buffer())(node.args()) : node;
  };
  std::visit(Match{[](Constant&) {},
                   [&](Formula& formula) { formula.value = rewrite(formula.value, replace_load); },
                   [&](Call& call) { call.args = mapped(call.args, replacement); },
                   [&](Append& append) { append.rows = replacement(append.rows); },
                   [&](auto& other) { other.source = replacement(other.source); }},
             op);
}

const Function& Module::function(std::string_view name) const {
  const auto found = std::ranges::find(functions, name, &Function::name);
  if (found == functions.end()) fail("the module has no function @{}", name);
  return *found;
}

std::string Module::unused_name(std::string_view stem, size_t number) const {
  std::string name = fmt::format("{}{}", stem, number);
  while (std::ranges::count(functions, name, &Function::name) > 0) name += '_';
  return name;
}

std::unordered_set<std::string> Module::called(
    const std::function<bool(const Call&)>& follows) const {
  std::unordered_set<std::string> names = {main().name};
  for (auto caller = functions.rbegin(); caller != functions.rend(); ++caller) {
    if (!names.contains(caller->name)) continue;
    for (const Binding& binding : caller->body) {
      const auto* call = std::get_if<Call>(&binding.op);
      if (call == nullptr || !follows(*call)) continue;
      for (const std::string& callee : call->callees()) names.insert(callee);
    }
  }
  return names;
}

std::vector<Function*> Module::graph_functions() {
  const std::unordered_set<std::string> names = called(&Call::enters_graph);
  std::vector<Function*> graphs;
  for (Function& candidate : functions) {
    if (names.contains(candidate.name)) graphs.push_back(&candidate);
  }
  return graphs;
}

std::unordered_map<Buffer, Value> values_of(const Function& function) {
  std::unordered_map<Buffer, Value> values;
  for (const Value& param : function.params) values[param.tensor] = param;
  for (const Binding& binding : function.body) {
    for (const Value& result : binding.results) values[result.tensor] = result;
  }
  return values;
}

Binding Binding::helper(std::string_view suffix, Formula formula) const {
  Value value = results.front();
  value.tensor = Buffer(fmt::format("{}.{}", tensor().name(), suffix), formula.value.type(),
                        extents_of(formula.axes));
  return {{value}, std::move(formula)};
}

std::unordered_map<Buffer, int64_t> count_users(const Function& function) {
  std::unordered_map<Buffer, int64_t> users;
  for (const Binding& binding : function.body) {
    for (const Buffer& operand : binding.operands()) ++users[operand];
  }
  for (const Result& result : function.results) ++users[result.tensor];
  return users;
}

std::unordered_set<Buffer> find_weights(const Function& function) {
  std::unordered_set<Buffer> weights;
  FoldingBudget budget;
  for (const Binding& binding : function.body) {
    bool fixed = std::ranges::all_of(
        binding.operands(), [&](const Buffer& operand) { return weights.contains(operand); });
    if (const Formula* formula = binding.formula()) {
      fixed = fixed && static_shape(extents_of(formula->all_axes())) &&
              collect(formula->value, Op::Symbol).empty();
    }
    if (const Call* routine = binding.call(Call::Kind::Routine)) {
      fixed = fixed && binding.results.size() == 1 && loop::symbols_of(*routine->kernel).empty();
    } else if (const auto* call = std::get_if<Call>(&binding.op)) {
      fixed = call->kind == Call::Kind::Init || call->kind == Call::Kind::Repack;
    }
    if (std::holds_alternative<DeviceCopy>(binding.op) ||
        std::holds_alternative<OnDevice>(binding.op))
      fixed = false;
    fixed = fixed && budget.allows(binding);
    for (const Value& result : binding.results) {
      if (fixed && static_shape(result.tensor.shape())) weights.insert(result.tensor);
    }
  }
  return weights;
}

bool reads_only(const Expr& expr, const std::unordered_set<Buffer>& tensors) {
  return std::ranges::all_of(buffers_read(expr),
                             [&](const Buffer& read) { return tensors.contains(read); });
}

void merge_location(Location& into, const Location& from) {
  constexpr size_t kMostNames = 12;
  for (const std::string& name : from) {
    if (into.size() < kMostNames) append_unique(into, name);
  }
}

void verify(const Module& module) {
  if (module.functions.empty()) fail("the module has no function");
  std::unordered_map<std::string, const Function*> callees;
  std::unordered_set<std::string> replaceable;
  for (const Function& function : module.functions) {
    for (const Binding& binding : function.body) {
      const auto* constant = std::get_if<Constant>(&binding.op);
      if (constant == nullptr || constant->replaceable_as.empty()) continue;
      if (&function != &module.main() || !replaceable.insert(constant->replaceable_as).second) {
        fail("the replaceable weight '{}' must be defined once, in the main function",
             constant->replaceable_as);
      }
    }
    in_context("function @" + function.name, [&] { verify_function(function, callees); });
    if (!callees.emplace(function.name, &function).second)
      fail("@{} is defined twice", function.name);
  }
}

}  // namespace weft::graph
