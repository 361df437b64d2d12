#include "graph/builder.h"

#include "arith/simplify.h"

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
  return add(formula.value.type(), extents, formula);
}

Buffer Builder::add(DType type, Shape shape, decltype(Binding::op) op) {
  Value value{Buffer(value_name_, type, std::move(shape))};
  if (!node_name_.empty()) value.location = {node_name_};
  function_.body.push_back({{value}, std::move(op)});
  known_.add(function_.body.back());
  return value.tensor;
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
  Module module;
  module.functions.push_back(std::move(function_));
  return module;
}

}  // namespace weft::graph
