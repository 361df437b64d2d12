#include "arith/printer.h"
#include "arith/simplify.h"
#include "arith/visit.h"
#include "graph/passes/passes.h"

namespace weft::graph {
namespace {

/// The axis along which `binding` is `past` followed by more, if it is.
std::optional<size_t> extended_axis(const Binding& binding, const Buffer& past) {
  const Formula* map = binding.formula();
  if (map == nullptr || !map->is_map() || map->axes.size() != past.rank() ||
      loads_of(map->value, past).empty())
    return std::nullopt;
  for (size_t axis = 0; axis < past.rank(); ++axis) {
    std::vector<Axis> start = map->axes;
    start[axis].extent = past.shape()[axis];
    Simplifier simplify(start);
    if (start[axis].extent.is(Op::Symbol) && extents_of(start) == past.shape() &&
        start != map->axes && simplify(map->value) == simplify(past(vars_of(start))))
      return axis;
  }
  return std::nullopt;
}

/// Inlines the maps that only move, convert or scale `whole`, since each would copy all of it.
void read_in_place(Function& function, const Buffer& whole) {
  std::unordered_map<Buffer, Formula> views;
  for (Binding& binding : function.body) {
    Formula* formula = binding.formula();
    if (formula == nullptr) continue;
    for (const Buffer& operand : binding.operands()) {
      if (!views.contains(operand)) continue;
      formula->value = Simplifier(formula->all_axes())(
          replace_loads(formula->value, operand,
                        [&](const auto& indices) { return views.at(operand).at(indices); }));
    }
    std::vector<Expr> loads = collect(formula->value, Op::Load);
    std::erase_if(loads, [](const Expr& load) { return collect(load, Op::Var).empty(); });
    if (formula->is_map() && loads.size() == 1 && loads.front().buffer() == whole)
      views[binding.tensor()] = *formula;
  }
}

/// Whether a product has its columns along an axis of `whole`, as attention's has along its keys.
bool is_read_as_columns(const Function& function, const Buffer& whole, size_t axis) {
  return std::ranges::any_of(function.body, [&](const Binding& binding) {
    const Formula* formula = binding.formula();
    return formula != nullptr && formula->is_contraction() &&
           std::ranges::any_of(loads_of(formula->value, whole), [&](const Expr& load) {
             return contains(vars_of(formula->axes), load.arg(axis));
           });
  });
}

/// Stores [..., position, ...] as [position / block, ..., position % block].
struct CacheLayout {
  size_t axis;
  int64_t block;

  /// Rearranges indices or extents.
  std::vector<Expr> arrange(std::vector<Expr> items, const Expr& first, const Expr& last) const {
    items.erase(items.begin() + static_cast<ptrdiff_t>(axis));
    items.insert(items.begin(), simplify(first));
    if (block > 1) items.push_back(last);
    return items;
  }

  Buffer stored(const Buffer& tensor) const {
    return {tensor.name(), tensor.type(),
            arrange(tensor.shape(), ceil_div(tensor.shape()[axis], block), block)};
  }

  /// The map that gives `tensor` from its stored form.
  Formula logical(const Buffer& tensor, const Buffer& memory) const {
    const std::vector<Axis> axes = make_axes(tensor.shape());
    const Expr& position = axes[axis].var;
    return {.axes = axes,
            .value = memory(arrange(vars_of(axes), position / block, position % block))};
  }

  /// The stored blocks of `whole`, from the one that holds position `start`.
  Formula tail(const Formula& whole, const Expr& start) const {
    const Expr& end = whole.axes[axis].extent;
    const std::vector<Axis> axes =
        make_axes(arrange(extents_of(whole.axes), ceil_div(end, block) - start / block, block));
    const Expr position =
        (start / block + axes.front().var) * block + (block > 1 ? axes.back().var : 0);
    std::vector<Expr> at = vars_of({axes.begin() + 1, axes.end() - (block > 1 ? 1 : 0)});
    at.insert(at.begin() + static_cast<ptrdiff_t>(axis), position);
    return {.axes = axes,
            .value = Simplifier(axes)(
                if_else(lt(position, end), whole.at(at), constant(whole.value.type(), 0)))};
  }
};

void keep_cache(Function& function, Value& param, const Target& target) {
  const Buffer past = param.tensor;
  const auto is_result = [&](const Buffer& tensor) {
    return std::ranges::count(function.results, tensor, &Result::tensor) > 0;
  };
  const auto found = std::ranges::find_if(function.body, [&](const Binding& binding) {
    return extended_axis(binding, past) && is_result(binding.tensor());
  });
  if (found == function.body.end())
    fail(
        "input '{}' cannot be a cache: no output on its device is that input with more appended "
        "along a symbolic axis",
        past.name());
  Binding& present = *found;
  const Buffer whole = present.tensor();
  std::erase_if(function.results, [&](const Result& result) { return result.tensor == whole; });
  read_in_place(function, whole);

  // A CPU multiplies by vectors of neighbouring columns, and must not have to pack them each time.
  const Target own = target.on(present.device());
  CacheLayout layout{*extended_axis(present, past), 1};
  if (!own.is_gpu() && is_read_as_columns(function, whole, layout.axis))
    layout.block = 2 * own.lanes(past.type());

  param.tensor = layout.stored(past);
  const Expr& length = past.shape()[layout.axis];
  const Binding rows = present.helper("rows", layout.tail(*present.formula(), length));
  const Binding append{{{layout.stored(whole), present.device(), present.results.front().location}},
                       Append{param.tensor, rows.tensor(), length, whole.shape()[layout.axis]}};
  present.op = layout.logical(whole, append.tensor());
  function.body.insert(found, {rows, append});
  function.body.insert(function.body.begin(),
                       {{{past, param.virtual_device}}, layout.logical(past, param.tensor)});
}

}  // namespace

void keep_caches(Module& module, const Target& target) {
  Function& main = module.main();
  const auto is_append = [](const Binding& binding) {
    return std::holds_alternative<Append>(binding.op);
  };
  if (std::ranges::none_of(main.params, &Value::is_cache) ||
      std::ranges::any_of(main.body, is_append))
    return;
  for (Value& param : main.params) {
    if (param.is_cache) keep_cache(main, param, target);
  }
  eliminate_dead_code(main);
  inline_maps(main, target);
}

}  // namespace weft::graph
