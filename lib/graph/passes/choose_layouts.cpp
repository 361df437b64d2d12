#include "arith/simplify.h"
#include "graph/packing.h"
#include "graph/passes/passes.h"

namespace weft::graph {
namespace {

using AxisGroups = std::vector<std::vector<Axis>>;

/// Puts each axis in a group with the one before it, if `joins` says so.
AxisGroups group_axes(const std::vector<Axis>& axes,
                      const std::function<bool(const Axis&, const Axis&)>& joins) {
  AxisGroups groups;
  for (const Axis& axis : axes) {
    if (groups.empty() || !joins(groups.back().back(), axis)) groups.emplace_back();
    groups.back().push_back(axis);
  }
  return groups;
}

/// Makes one new axis of each group, and records the old axes in terms of the new.
std::vector<Axis> merge_groups(const AxisGroups& groups, std::string_view prefix,
                               ExprMap& old_axes) {
  const std::vector<Axis> merged = make_axes(
      mapped(groups, [](const auto& group) { return simplify(product(extents_of(group))); }),
      prefix);
  for (size_t index = 0; index < groups.size(); ++index) {
    old_axes.merge(zip_map(vars_of(groups[index]),
                           unflatten_index(merged[index].var, extents_of(groups[index]))));
  }
  return merged;
}

/// A formula over the axes that a value has in memory, and where each logical element lies in them.
struct Layout {
  Formula formula;
  std::vector<Expr> position;
};

class LayoutChooser {
 public:
  explicit LayoutChooser(const Function& function)
      : users_(count_users(function)), weights_(find_weights(function)) {}

  void run(Function& function) {
    std::vector<Binding> body;
    std::unordered_set<Buffer> declared_order_needed;
    std::unordered_set<Buffer> laid_out = weights_;
    for (const Result& result : function.results) declared_order_needed.insert(result.tensor);
    for (const Binding& binding : function.body) {
      if (const auto* append = std::get_if<Append>(&binding.op)) laid_out.insert(append->rows);
      if (binding.formula() != nullptr) continue;
      for (const Buffer& operand : binding.operands()) declared_order_needed.insert(operand);
    }

    for (Binding& binding : function.body) {
      Formula* formula = binding.formula();
      if (formula == nullptr || (formula->is_map() && laid_out.contains(binding.tensor()))) {
        if (formula != nullptr) formula->value = read_from_memory(*formula);
        body.push_back(std::move(binding));
        continue;
      }
      Layout layout = choose(*formula);
      Binding stored = binding.helper("stored", std::move(layout.formula));
      if (weights_.contains(binding.tensor())) weights_.insert(stored.tensor());
      if (stored.formula()->is_contraction() && users_[binding.tensor()] == 1)
        wants_epilogue_.insert(stored.tensor());
      *formula = {.axes = formula->axes, .value = stored.tensor()(layout.position)};
      logical_[binding.tensor()] = *formula;
      body.push_back(std::move(stored));
      if (declared_order_needed.contains(binding.tensor())) body.push_back(std::move(binding));
    }
    function.body = std::move(body);
  }

 private:
  Expr read_from_memory(const Formula& formula) const {
    return Simplifier(formula.all_axes())(rewrite(formula.value, [&](const Expr& node) {
      const auto found = node.is(Op::Load) ? logical_.find(node.buffer()) : logical_.end();
      return found == logical_.end() ? node : found->second.at(node.args());
    }));
  }

  Layout choose(Formula formula) const {
    formula.value = read_from_memory(formula);
    for (auto* axes : {&formula.axes, &formula.reduce_axes}) {
      std::erase_if(*axes, [](const Axis& axis) { return axis.extent == 1; });
    }
    if (formula.is_contraction()) {
      if (auto layout = choose_for_product(formula)) return *layout;
      formula.kind = Formula::Kind::Reduce;
    }
    if (formula.reduce_axes.empty()) formula.kind = Formula::Kind::Map;

    const Expr leader = leading_load(formula);
    if (!leader)
      return merge(formula, group_axes(formula.axes, never),
                   group_axes(formula.reduce_axes, never));
    sort_by_stride(formula.axes, leader);
    sort_by_stride(formula.reduce_axes, leader);
    if (auto layout = as_epilogue(formula)) return *layout;
    const auto contiguous = [&](const Axis& outer, const Axis& inner) {
      return formula.walks_as_one(outer, inner);
    };
    // Rows that a product has merged stay so, for its results to share a kernel with their readers.
    const auto stay_merged = [&](const Axis& outer, const Axis& inner) {
      return !leader.args().empty() && uses(leader.arg(0), outer.var) &&
             uses(leader.arg(0), inner.var) && contiguous(outer, inner);
    };
    return merge(formula, group_axes(formula.axes, stay_merged),
                 group_axes(formula.reduce_axes, contiguous));
  }

  static bool never(const Axis& /*outer*/, const Axis& /*inner*/) { return false; }

  /// The load that varies along the most axes, activations before weights.
  Expr leading_load(const Formula& formula) const {
    const auto reach = [&](const Expr& load) {
      return std::tuple(std::ranges::count_if(
                            formula.axes, [&](const Axis& axis) { return uses(load, axis.var); }),
                        wants_epilogue_.contains(load.buffer()), !weights_.contains(load.buffer()));
    };
    const std::vector<Expr> loads = collect(formula.value, Op::Load);
    return loads.empty() ? Expr() : *std::ranges::max_element(loads, {}, reach);
  }

  /// Batch axes and rows, then columns. Without columns it is no matrix product.
  std::optional<Layout> choose_for_product(Formula formula) const {
    Expr left = formula.value.arg(0);
    Expr right = formula.value.arg(1);
    if (reads_only(left, weights_) && !reads_only(right, weights_)) std::swap(left, right);
    formula.value = left * right;
    left = without_cast(left);
    if (!left.is(Op::Load) || !right.reads_memory() || formula.reduce_axes.empty())
      return std::nullopt;

    std::vector<Axis> rows;
    std::vector<Axis> columns;
    for (const Axis& axis : formula.axes) (uses(left, axis.var) ? rows : columns).push_back(axis);
    if (columns.empty()) return std::nullopt;
    sort_by_stride(rows, left);
    sort_by_stride(formula.reduce_axes, left);

    const auto is_row = [&](const Axis& axis) { return !uses(right, axis.var); };
    AxisGroups groups =
        group_axes(rows, [&](const Axis& a, const Axis& b) { return is_row(a) && is_row(b); });
    if (std::ranges::none_of(rows, is_row)) groups.emplace_back();
    groups.push_back(columns);
    // The right operand will be packed in whatever order suits the left.
    Formula left_alone = formula;
    left_alone.value = left;
    return merge(formula, groups,
                 group_axes(formula.reduce_axes, [&](const Axis& outer, const Axis& inner) {
                   return left_alone.walks_as_one(outer, inner);
                 }));
  }

  /// A map that takes a contraction's results in the order they lie in gets the same axes.
  std::optional<Layout> as_epilogue(const Formula& formula) const {
    const Expr leader = leading_load(formula);
    if (!formula.is_map() || !wants_epilogue_.contains(leader.buffer()) ||
        !formula.reads_in_place(leader)) {
      return std::nullopt;
    }
    const Shape& shape = leader.buffer().shape();
    Formula result{.axes = make_axes(shape)};
    ExprMap replacements;
    if (shape == extents_of(formula.axes)) {
      replacements = zip_map(vars_of(formula.axes), vars_of(result.axes));
    } else {
      const Expr offset = flatten_index(vars_of(result.axes), shape);
      replacements =
          zip_map(vars_of(formula.axes), unflatten_index(offset, extents_of(formula.axes)));
    }
    for (const Expr& load : collect(formula.value, Op::Load)) {
      if (load.buffer().shape() == shape && formula.reads_in_place(load)) {
        replacements[load] = load.buffer()(vars_of(result.axes));
      }
    }
    result.value = Simplifier(result.axes)(substitute(formula.value, replacements));
    return Layout{result, leader.args()};
  }

  static Layout merge(Formula formula, const AxisGroups& spatial, const AxisGroups& reduce) {
    ExprMap old_axes;
    formula.axes = merge_groups(spatial, "i", old_axes);
    formula.reduce_axes = merge_groups(reduce, "k", old_axes);
    formula.value = Simplifier(formula.all_axes())(substitute(formula.value, old_axes));
    return {formula, mapped(spatial, [](const auto& group) {
              return flatten_index(vars_of(group), extents_of(group));
            })};
  }

  std::unordered_map<Buffer, int64_t> users_;
  std::unordered_set<Buffer> weights_;
  std::unordered_set<Buffer> wants_epilogue_;
  std::unordered_map<Buffer, Formula> logical_;  // Each old value, as a map over its stored form.
};

}  // namespace

void choose_layouts(Function& function) { LayoutChooser(function).run(function); }

}  // namespace weft::graph
