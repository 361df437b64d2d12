#include "graph/known_values.h"

#include "arith/simplify.h"

namespace weft::graph {
namespace {

// Beyond these, compiled code in the init function is the faster way.
constexpr int64_t kMostElements = 128;
constexpr int64_t kMostNodes = 200;
constexpr int64_t kLongestShape = 16;

/// The number of points in a shape, if it is static and small.
std::optional<int64_t> small_count(const Shape& shape) {
  int64_t count = 1;
  for (const Expr& extent : shape) {
    const auto size = extent.as_integer();
    if (!size || *size > kMostElements || count * *size > kMostElements) return std::nullopt;
    count *= *size;
  }
  return count;
}

}  // namespace

void KnownValues::add(const Binding& binding) {
  const Buffer& tensor = binding.tensor();
  const auto count = small_count(tensor.shape());
  std::vector<Expr> values;
  if (const auto* constant = std::get_if<Constant>(&binding.op)) {
    if (!constant->replaceable_as.empty()) return;
    constants_[tensor] = constant->bytes;
    if (!count) return;
    for (int64_t index = 0; index < *count; ++index) {
      values.emplace_back(
          Scalar::read(tensor.type(), constant->bytes.data() + index * size_of(tensor.type())));
    }
    elements_[tensor] = std::move(values);
    return;
  }

  const Formula* formula = binding.formula();
  if (formula == nullptr || !count) return;
  const std::vector<Axis> axes = formula->all_axes();
  const auto points = small_count(extents_of(axes));
  if (!points) return;
  values.assign(*count, identity_of(formula->combiner, tensor.type()));
  for (int64_t point = 0; point < *points; ++point) {
    const Expr term =
        evaluate(formula->value, zip_map(vars_of(axes), unflatten_index(point, extents_of(axes))));
    Expr& value = values[point / (*points / *count)];
    value = simplify(formula->reduce_axes.empty() ? term
                                                  : Expr::make(formula->combiner, {value, term}));
    if (!value.reads_memory() && node_count(value) <= kMostNodes) continue;
    // Only a shape is worth knowing in part.
    if (!formula->is_map() || tensor.type() != DType::I64 || *count > kLongestShape) return;
    value = tensor(unflatten_index(point, tensor.shape()));
  }
  elements_[tensor] = std::move(values);
}

Expr KnownValues::evaluate(const Expr& expr, const ExprMap& position) const {
  return fold_loads(simplify(substitute(expr, position)));
}

const std::vector<Expr>* KnownValues::elements(const Buffer& tensor) const {
  const auto found = elements_.find(tensor);
  return found == elements_.end() || std::ranges::any_of(found->second, &Expr::reads_memory)
             ? nullptr
             : &found->second;
}

Expr KnownValues::known_element(const Expr& load) const {
  const Buffer& tensor = load.buffer();
  const std::vector<Expr>* values = elements_.contains(tensor) ? &elements_.at(tensor) : nullptr;
  const auto constant = constants_.find(tensor);
  if (values == nullptr && constant == constants_.end()) return load;
  const Expr offset = offset_of(load);
  if (const auto index = offset.as_integer()) {
    // A guard may still keep an index that is out of range from being read.
    if (*index < 0 || *index >= product(tensor.shape()).as_integer()) return load;
    if (values != nullptr) return (*values)[*index].reads_memory() ? load : (*values)[*index];
    return Scalar::read(tensor.type(), constant->second.data() + *index * size_of(tensor.type()));
  }
  if (offset.reads_memory() || (values != nullptr && elements(tensor) == nullptr)) return load;
  if (values != nullptr)
    return !values->empty() && std::ranges::count(*values, values->front()) == std::ssize(*values)
               ? values->front()
               : load;
  // Bytes that equal themselves one element later are one element repeated.
  const std::string_view bytes = constant->second.view();
  return !bytes.empty() && bytes.starts_with(bytes.substr(size_of(tensor.type())))
             ? Expr(Scalar::read(tensor.type(), bytes.data()))
             : load;
}

Expr KnownValues::fold_loads(const Expr& expr) const {
  return rewrite(expr,
                 [&](const Expr& node) { return node.is(Op::Load) ? known_element(node) : node; });
}

}  // namespace weft::graph
