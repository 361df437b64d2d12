#include "graph/builder.h"

#include "arith/simplify.h"
#include "loop/text.h"

namespace weft::graph {
namespace {

constexpr size_t kMaxRank = 16;
constexpr int64_t kMaxBytes = int64_t{1} << 46;

/// Keeps every index well inside 64 bits, which the simplifier counts on.
void check_size(DType type, const Shape& shape) {
  if (shape.size() > kMaxRank) fail("rank {} is over the limit of {}", shape.size(), kMaxRank);
  const auto sizes =
      mapped(shape, [](const Expr& extent) { return extent.as_integer().value_or(1); });
  if (byte_size(type, sizes) > kMaxBytes) fail("shape {} is too large", shape);
}

}  // namespace

void Builder::start_node(std::string value_name, std::string node_name) {
  value_name_ = std::move(value_name);
  node_name_ = std::move(node_name);
}

Buffer Builder::parameter(std::string name, DType type, Shape shape, VirtualDevice device) {
  check_size(type, shape);
  function_.params.push_back({Buffer(std::move(name), type, std::move(shape)), std::move(device)});
  return function_.params.back().tensor;
}

Buffer Builder::cache(std::string name, DType type, Shape shape) {
  Buffer tensor = parameter(std::move(name), type, std::move(shape));
  function_.params.back().is_cache = true;
  return tensor;
}

bool Builder::is_cache(const Buffer& tensor) const {
  const auto found = std::ranges::find(function_.params, tensor, &Value::tensor);
  return found != function_.params.end() && found->is_cache;
}

Buffer Builder::constant(const std::vector<int64_t>& shape, std::span<const float> elements) {
  return constant(
      DType::F32, shape,
      Bytes(std::string(reinterpret_cast<const char*>(elements.data()), elements.size_bytes())));
}

Buffer Builder::on_device(const Buffer& x, VirtualDevice device, Pins pins) {
  return add(x.type(), x.shape(), OnDevice{x, std::move(device), pins});
}

Buffer Builder::device_copy(const Buffer& x, VirtualDevice from, VirtualDevice to) {
  Buffer copy = add(x.type(), x.shape(), DeviceCopy{x, std::move(from)});
  function_.body.back().results.front().virtual_device = std::move(to);
  return copy;
}

Buffer Builder::constant(DType type, const std::vector<int64_t>& shape, Bytes bytes,
                         std::string replaceable_as) {
  if (byte_size(type, shape) != std::ssize(bytes)) {
    fail("a tensor of type {}{} needs {} bytes, and has {}", type, shape, byte_size(type, shape),
         bytes.size());
  }
  return add(type, {shape.begin(), shape.end()},
             Constant{std::move(bytes), std::move(replaceable_as)});
}

Buffer Builder::from_elements(DType type, const Shape& shape, const std::vector<Expr>& elements) {
  return map(shape, [&](const Indices& i) {
    Expr value = weft::constant(type, 0);
    for (size_t index = elements.size(); index-- > 0;) {
      const Expr element = cast(type, elements[index]);
      value = index + 1 == elements.size()
                  ? element
                  : select(eq(flatten_index(i, shape), index), element, value);
    }
    return value;
  });
}

Buffer Builder::map(const Shape& shape, const Element& element) {
  return add_formula(Formula::Kind::Map, Op::Add, shape, {},
                     [&](const Indices& i, const Indices&) { return element(i); });
}

Buffer Builder::reduce(Op combiner, const Shape& shape, const Shape& over, const Term& term) {
  return add_formula(Formula::Kind::Reduce, combiner, shape, over, term);
}

Buffer Builder::contract(const Shape& shape, const Shape& over, const Term& term) {
  return add_formula(Formula::Kind::Contract, Op::Add, shape, over, term);
}

Buffer Builder::add_formula(Formula::Kind kind, Op combiner, const Shape& shape, const Shape& over,
                            const Term& term) {
  const Shape extents = mapped(shape, simplify);
  for (const Expr& extent : extents) {
    assume(le(0, extent), fmt::format("the result would have the negative extent {}", extent));
  }
  check_size(DType::U8, extents);
  Formula formula{kind, make_axes(extents), make_axes(mapped(over, simplify), "k"), combiner};
  formula.value =
      Simplifier(formula.all_axes())(term(vars_of(formula.axes), vars_of(formula.reduce_axes)));
  // With no terms, the simplifier is free to leave anything in their place.
  if (contains(extents_of(formula.all_axes()), Expr(0)))
    formula = {.axes = formula.axes, .value = identity_of(combiner, formula.value.type())};
  return add(formula.value.type(), extents, formula);
}

Buffer Builder::add(DType type, Shape shape, decltype(Binding::op) op) {
  Value value{Buffer(value_name_, type, std::move(shape))};
  if (!node_name_.empty()) value.location = {node_name_};
  function_.body.push_back({{value}, std::move(op)});
  known_.add(function_.body.back());
  return value.tensor;
}

std::vector<Buffer> Builder::call(Call call, const std::vector<Buffer>& like) {
  const auto fresh = [&](const Buffer& model) {
    return Value{Buffer(value_name_, model.type(), model.shape()),
                 {},
                 node_name_.empty() ? Location() : Location{node_name_}};
  };
  function_.body.push_back({mapped(like, fresh), std::move(call)});
  return mapped(function_.body.back().results, &Value::tensor);
}

std::vector<Buffer> Builder::routine(std::string_view name,
                                     const std::vector<std::pair<std::string, Buffer>>& args,
                                     const std::vector<Buffer>& results, std::string_view body) {
  const auto declare = [](const std::string& own, const Buffer& like) {
    return Printer().declaration({own, like.type(), mapped(like.shape(), simplify)});
  };
  const std::string text = fmt::format(
      "kernel @{}{}({}) -> ({}) {{ {} }}", name, names_given_++,
      fmt::join(mapped(args, [&](const auto& arg) { return declare(arg.first, arg.second); }),
                ", "),
      fmt::join(
          mapped(results, [&](const Buffer& result) { return declare(result.name(), result); }),
          ", "),
      body);
  const auto kernel = std::make_shared<loop::Kernel>(loop::parse(text).front());
  return call({Call::Kind::Routine, kernel->name,
               mapped(args, [](const auto& arg) { return arg.second; }), "", kernel},
              kernel->outputs);
}

Expr Builder::measure(const Expr& count) {
  if (!count.reads_memory()) return simplify(count);
  for (const auto& [known, position] : measured_) {
    if (known == count) return Expr::symbol(std::get<Call>(function_.body[position].op).callee);
  }
  const Buffer value = map({}, [&](const Indices&) { return count; });
  const std::string name = fmt::format("{}#{}", value_name_, names_given_++);
  call({Call::Kind::Measure, name, {value}}, {value});
  measured_.emplace_back(count, function_.body.size() - 1);
  return Expr::symbol(name);
}

Function Builder::take_function(Mark start, const std::vector<Buffer>& results) {
  const auto cut = [](auto& items, size_t from) {
    std::decay_t<decltype(items)> rest(items.begin() + static_cast<ptrdiff_t>(from), items.end());
    items.resize(from);
    return rest;
  };
  Function inner{"",
                 {},
                 cut(function_.assumptions, start.assumptions),
                 cut(function_.body, start.bindings),
                 mapped(results, [](const Buffer& result) { return Result{result}; })};
  std::erase_if(measured_, [&](const auto& entry) { return entry.second >= start.bindings; });
  for (const Assumption& assumption : inner.assumptions) assumed_.erase(assumption.condition);

  std::unordered_set<Buffer> fixed = find_weights(function_);
  for (const Binding& binding : function_.body) {
    const auto* constant = std::get_if<Constant>(&binding.op);
    const auto is_fixed = [&](const Buffer& operand) { return fixed.contains(operand); };
    if ((constant != nullptr && !constant->replaceable_as.empty()) ||
        !std::ranges::all_of(binding.operands(), is_fixed))
      fixed.erase(binding.tensor());
  }
  auto users = count_users(inner);
  std::vector<Binding> weights;
  for (auto binding = function_.body.rbegin(); binding != function_.body.rend(); ++binding) {
    if (!fixed.contains(binding->tensor()) || !users.contains(binding->tensor())) continue;
    for (const Buffer& operand : binding->operands()) ++users[operand];
    weights.push_back(*binding);
  }
  inner.body.insert(inner.body.begin(), weights.rbegin(), weights.rend());
  for (const auto& [tensor, value] : values_of(inner)) users.erase(tensor);
  for (const auto& [tensor, count] : users) inner.params.push_back({tensor});
  std::ranges::sort(inner.params, {}, [](const Value& param) { return param.tensor.serial(); });
  return inner;
}

std::string Builder::define(Function function) {
  function.name = fmt::format("body{}", functions_.size());
  return functions_.emplace_back(std::move(function)).name;
}

void Builder::assume(const Expr& condition, const std::string& reason) {
  const Expr needed = simplify(condition);
  if (needed == boolean(false)) fail("{}", reason);
  if (needed == boolean(true) || !assumed_.insert(needed).second) return;
  function_.assumptions.push_back(
      {needed, node_name_.empty() ? reason : fmt::format("at node '{}', {}", node_name_, reason)});
}

Module Builder::finish(std::vector<Result> results) {
  function_.results = std::move(results);
  Module module{std::move(functions_)};
  module.functions.push_back(std::move(function_));
  return module;
}

}  // namespace weft::graph
