#include "arith/simplify.h"
#include "arith/visit.h"
#include "graph/half_copies.h"
#include "graph/matrix_formats.h"
#include "graph/passes/passes.h"
#include "graph/variants.h"

namespace weft::graph {
namespace {

class OperandPacker {
 public:
  OperandPacker(const Function& function, const Target& target, Precision precision,
                const PlanChoice& choose)
      : weights_(find_weights(function)), target_(target), precision_(precision), choose_(choose) {
    for (const Binding& binding : function.body) {
      if (std::holds_alternative<Append>(binding.op)) caches_.insert(binding.tensor());

      if (binding.device().is_gpu() && !half_copies_) half_copies_.emplace(function);
    }
  }

  void run(Function& function) {
    std::vector<Binding> body;
    for (Binding& binding : function.body) {
      Packer packer(binding, body);
      Formula* formula = binding.formula();
      if (formula != nullptr && formula->is_contraction()) {
        if (!formula->tile) pack_contraction(binding, packer);
      } else if (formula != nullptr && !weights_.contains(binding.tensor())) {
        transpose_weights(*formula, packer);
      }
      body.push_back(std::move(binding));
    }
    function.body = std::move(body);
  }

 private:
  bool reads_cache(const Expr& operand) const {
    return std::ranges::any_of(buffers_read(operand),
                               [&](const Buffer& read) { return caches_.contains(read); });
  }

  ContractionSize measure(const Formula& formula, const std::optional<Windows>& windows,
                          bool on_gpu) const {
    const Expr& left = formula.value.arg(0);
    const Expr& right = formula.value.arg(1);
    const Expr& depth = formula.reduce_axes.back().extent;
    const auto is_load_of = [](const Expr& side, DType type) {
      return side.is(Op::Cast) && side.arg(0).is(Op::Load) && side.arg(0).type() == type;
    };
    ContractionSize size{
        .type = formula.value.type(),
        .extents = {typical_size(formula.axes[formula.row_axis()].extent),
                    typical_size(formula.axes.back().extent), typical_count(formula.reduce_axes)},
        .last_depth = typical_size(depth),
        .may_split =
            static_shape(extents_of(formula.reduce_axes)) && without_cast(right).is(Op::Load),
        .of_bytes = formula.value.type() == DType::I32 && is_load_of(left, DType::U8) &&
                    is_load_of(right, DType::I8),
        .by_weights = reads_only(right, weights_)};
    size.batch =
        std::max<int64_t>(typical_count(formula.axes) / size.extents.m / size.extents.n, 1);

    size.of_halves = is_load_of(left, DType::F16) && is_load_of(right, DType::F16);

    // A decoder's steps have one row, which wastes a matrix unit.
    if (!caches_.empty()) return size;
    if (on_gpu) {
      size.may_convert = right.is(Op::Load) || size.of_halves;
      return size;
    }
    // A copy for each window costs too much, unless they hardly overlap.
    const Expr elements = product(mapped(axes_used(formula.all_axes(), left), &PackedAxis::extent));
    const bool repeats =
        typical_size(elements) > 2 * typical_size(product(buffers_read(left).back().shape()));
    size.may_convert = (right.is(Op::Load) || size.of_bytes) && (windows || !repeats);
    return size;
  }

  void pack_contraction(Binding& binding, Packer& packer) {
    Formula& formula = *binding.formula();
    const Target target = target_.on(binding.device());
    if (formula.axes.size() < 2 || formula.reduce_axes.empty() ||
        !formula.value.arg(0).reads_memory())
      return;
    constexpr int64_t kLeastChannels = 24;
    auto windows = target.is_gpu() || !target.matrix_tile ? std::nullopt : find_windows(formula);
    if (windows && typical_size(windows->channel.extent) < kLeastChannels) windows.reset();
    ContractionSize size = measure(formula, windows, target.is_gpu());
    // The packing for a matrix unit suits one sample. More of them lose less by it.
    if (const Expr& rows = formula.axes[formula.row_axis()].extent;
        !target.is_gpu() && target.matrix_tile && size.by_weights) {
      const int64_t own = typical_size(substitute(rows, one_sample(rows)));
      if (own >= target.matrix_tile->m) size.extents.m = own;
    }
    const std::vector<ContractionPlan> plans = plan_contraction(target, precision_, size);
    const ContractionPlan plan = choose_ ? choose_(binding, size, plans) : plans.front();
    formula.tile = plan.tile;
    if (target.is_gpu()) return pack_for_gpu(formula, plan, size.by_weights, target, packer);
    if (plan.is_for_matrix_unit()) {
      if (windows) return pack_matrix_windows(formula, *windows, plan, packer);
      const auto [m, n, k] = size.extents;
      const bool stages_left =
          !size.by_weights ||
          keeps_to_rows(target, n * k * plan.operand_bytes(), ceil_div(m, plan.tile.m));
      return sum_in_parts(
          formula, formula.reduce_axes.size() - 1, plan.splits, packer,
          [&](Formula& part) { pack_matrix_tiles(part, plan, stages_left, packer); });
    }
    if (plan.format == OperandFormat::ByteDots) return pack_byte_dots(formula, packer);
    pack_panels(formula, target, packer);
  }

  void pack_for_gpu(Formula& formula, const ContractionPlan& plan, bool by_weights,
                    const Target& target, Packer& packer) {
    if (plan.format == OperandFormat::Float16 && half_copies_)
      formula.value = half_copies_->read_from(formula.value, weights_, packer);
    if (plan.is_for_matrix_unit()) {
      stage_matrix_tiles(formula, plan, by_weights, packer);
      return sum_in_parts(formula, 0, plan.splits, packer, [](Formula&) {});
    }
    sum_in_parts(formula, formula.reduce_axes.size() - 1, plan.splits, packer,
                 [&](Formula& part) { pack_panels(part, target, packer); });
  }

  /// Gives a contraction a leading axis over parts of one reduce axis, and has `pack` prepare it.
  /// `formula` becomes the sum of the parts, which as a map joins whatever kernel comes next.
  static void sum_in_parts(Formula& formula, size_t axis, int64_t parts, Packer& packer,
                           const std::function<void(Formula&)>& pack) {
    if (parts == 1) return pack(formula);
    Formula partial = formula;
    const Axis part{Expr::var("part"), parts};
    Axis divided = partial.reduce_axes[axis];
    partial.reduce_axes[axis].extent = divided.extent = divided.extent / parts;
    partial.axes.insert(partial.axes.begin(), part);
    partial.value = Simplifier(partial.all_axes())(
        substitute(partial.value, {{divided.var, part.var * divided.extent + divided.var}}));
    pack(partial);
    const Buffer sums = packer.add("partial", partial);
    formula = {.axes = formula.axes, .value = sums(concatenated({Expr(0)}, vars_of(formula.axes)))};
    for (int64_t index = 1; index < parts; ++index)
      formula.value = formula.value + sums(concatenated({Expr(index)}, vars_of(formula.axes)));
  }

  /// The left operand is read where it lies, unless the inner loop would have to divide to find it.
  static bool lies_evenly(const Formula& formula, const Expr& load) {
    return load.is(Op::Load) && std::ranges::all_of(formula.reduce_axes, [&](const Axis& axis) {
             return formula.stride(load, axis).has_value();
           });
  }

  /// Whether each panel of the given width is whole vectors of the operand's own memory.
  static bool lies_in_panels(const Formula& formula, const Expr& operand, int64_t width) {
    const Axis& columns = formula.axes.back();
    const Axis panel{Expr::var("panel"), simplify(ceil_div(columns.extent, width))};
    const Axis lane{Expr::var("lane"), width};
    Simplifier simplify(concatenated(formula.all_axes(), {panel, lane}));
    const Expr in_panels =
        simplify(substitute(operand, {{columns.var, panel.var * width + lane.var}}));
    return std::ranges::all_of(collect(in_panels, Op::Load), [&](const Expr& load) {
      Expr fits = eq(offset_of(load), substitute(offset_of(load), {{lane.var, 0}}) + lane.var);
      for (size_t axis = 0; axis < load.args().size(); ++axis) {
        if (uses_any(load.arg(axis), {panel.var, lane.var}))
          fits = fits & lt(load.arg(axis), load.buffer().shape()[axis]);
      }
      return !uses(load, lane.var) || simplify.proves(fits);
    });
  }

  /// For how many steps of `var` an operand stays the same, as the scale of a block does.
  static int64_t run_length(const Expr& operand, const Expr& var) {
    int64_t longest = 1;
    for (const Expr& division : collect(operand, Op::Div)) {
      const Axis within{Expr::var("within"), division.arg(1)};
      const int64_t run = within.extent.as_integer().value_or(1);
      if (run > longest &&
          !uses(Simplifier({within})(substitute(operand, {{var, var * run + within.var}})),
                within.var))
        longest = run;
    }
    return longest;
  }

  /// [panel, reduction, column], with `group` neighbours along the last reduce axis side by side.
  static Expr in_panels(const Formula& formula, const Expr& operand, int64_t group,
                        Packer& packer) {
    const Axis& columns = formula.axes.back();
    const int64_t width = formula.tile.value_or(TileShape{}).n;
    std::vector<PackedAxis> layout =
        axes_used({formula.axes.begin(), formula.axes.end() - 1}, operand);
    const size_t panel = layout.size();
    layout.push_back({ceil_div(columns.extent, width), columns.var / width});
    std::vector<std::pair<Expr, int64_t>> runs;
    for (const PackedAxis& axis :
         axes_used({formula.reduce_axes.begin(), formula.reduce_axes.end() - (group > 1 ? 1 : 0)},
                   operand)) {
      const int64_t run = runs.emplace_back(axis.index, run_length(operand, axis.index)).second;
      layout.push_back({ceil_div(axis.extent, run), axis.index / run});
    }
    const Axis& depth = formula.reduce_axes.back();
    if (group > 1) layout.push_back({ceil_div(depth.extent, group), depth.var / group});
    layout.push_back(
        {width * group, columns.var % width * group + (group > 1 ? depth.var % group : 0)});
    return packer.pack(layout, [&](const auto& i) {
      const Expr column = i[panel] * width + i.back() / group;
      ExprMap steps;
      for (size_t axis = 0; axis < runs.size(); ++axis)
        steps[runs[axis].first] = i[panel + 1 + axis] * runs[axis].second;
      const Expr element = substitute(operand, steps);
      if (group == 1) return padded_at(element, {columns}, {column});
      return padded_at(element, {columns, depth}, {column, i.end()[-2] * group + i.back() % group});
    });
  }

  void pack_panels(Formula& formula, const Target& target, Packer& packer) {
    const bool by_weights = reads_only(formula.value.arg(1), weights_);
    // A GPU rearranges activations as it stages them.
    if (target.is_gpu() && !by_weights) return;
    if (!target.is_gpu() && by_weights && !formula.value.arg(1).is(Op::Load)) {
      std::vector<Axis> axes = formula.reduce_axes;
      split_at_divisions(formula, axes, 1);
      formula.reduce_axes = axes;
    }
    Expr left = formula.value.arg(0);
    Expr right = formula.value.arg(1);
    if (!target.is_gpu() && !lies_evenly(formula, without_cast(left)))
      left = packer.copy_in_order(formula.all_axes(), left);

    const int64_t lanes = target.lanes(right.type());
    for (const int64_t width : {formula.tile.value_or(TileShape{}).n, 2 * lanes, lanes}) {
      if (!reads_cache(right) || !lies_in_panels(formula, right, width)) continue;
      formula.tile = {formula.tile.value_or(TileShape{}).m, width, 1};
      formula.value = left * right;
      return;
    }
    // A compressed weight keeps its parts, each in panels of its own.
    const std::vector<Expr> loads = collect(right, Op::Load);
    ExprMap packed;
    for (const Expr& part : by_weights&& is_compressed(right) ? loads : std::vector{right}) {
      if (part == right || uses(part, formula.axes.back().var))
        packed[part] = in_panels(formula, part, 1, packer);
    }
    formula.value = left * substitute(right, packed);
  }

  /// Bytes whose products a vector instruction sums in fours, or in pairs once they are 16 bits
  /// wide.
  static void pack_byte_dots(Formula& formula, Packer& packer) {
    const int64_t group = formula.tile.value_or(TileShape{}).k;
    const DType type = group == 2 ? DType::I16 : DType::U8;
    const Expr right = in_panels(formula, formula.value.arg(1).arg(0), group, packer);
    const Axis depth = formula.reduce_axes.back();
    Expr left = formula.value.arg(0).arg(0);
    const bool is_whole = simplify(depth.extent % group) == 0;
    const bool in_place =
        lies_evenly(formula, left) && formula.stride(left, depth) == Expr(1) &&
        (is_whole ||
         std::ranges::none_of(left.args().begin(), left.args().end() - 1,
                              [&](const Expr& index) { return uses(index, depth.var); }));
    formula.reduce_axes.back().extent = simplify(ceil_div(depth.extent, group) * group);
    if (!in_place) {
      left = packer.copy_in_order(formula.all_axes(),
                                  cast(type, padded_at(left, {depth}, {depth.var})));
    } else if (type != left.type() || !is_whole) {
      // What a last group reads beyond its own elements meets weights of zero.
      std::vector<Axis> axes = make_axes(left.buffer().shape());
      const Expr element =
          cast(type, padded_at(left.buffer()(vars_of(axes)), {axes.back()}, {axes.back().var}));
      if (!is_whole) axes.back().extent = simplify(axes.back().extent + group - 1);
      left = packer.add("wider", {.axes = axes, .value = element})(left.args());
    }
    formula.value = cast(DType::I32, left) * cast(DType::I32, right);
  }

  void transpose_weights(Formula& formula, Packer& packer) {
    if (formula.axes.empty()) return;
    const auto loads_weight = [&](const Expr& load) {
      return load.is(Op::Load) && weights_.contains(load.buffer());
    };
    // The activations decide which way a reduction is vectorised, and the weights follow.
    Formula activations = formula;
    activations.value = rewrite(formula.value, [&](const Expr& node) {
      return loads_weight(node) ? constant(node.type(), 1) : node;
    });
    const std::vector<Axis> order = activations.reduces_rows()
                                        ? formula.all_axes()
                                        : concatenated(formula.reduce_axes, formula.axes);
    Simplifier simplify(order);
    for (const Expr& load : collect(formula.value, Op::Load)) {
      if (!loads_weight(load) || std::ranges::any_of(load.args(), &Expr::reads_memory)) continue;
      const auto stride = formula.stride(load, order.back());
      if (stride == Expr(0) || stride == Expr(1)) continue;
      // A copy must be no larger, and must not read what a guard keeps the formula from reading.
      const Shape shape = mapped(axes_used(order, load), &PackedAxis::extent);
      Expr safe = le(product(shape), product(load.buffer().shape()));
      for (size_t axis = 0; axis < load.args().size(); ++axis) {
        safe = safe & le(0, load.arg(axis)) & lt(load.arg(axis), load.buffer().shape()[axis]);
      }
      if (simplify.proves(safe))
        formula.value = substitute(formula.value, {{load, packer.copy_in_order(order, load)}});
    }
  }

  /// Whether it is arithmetic on loads that need no guard.
  static bool is_compressed(const Expr& operand) {
    return collect(operand, Op::If).empty() &&
           std::ranges::none_of(collect(operand, Op::Load), [](const Expr& load) {
             return std::ranges::any_of(load.args(), &Expr::reads_memory);
           });
  }

  std::unordered_set<Buffer> caches_;
  std::unordered_set<Buffer> weights_;
  std::optional<HalfCopies> half_copies_;

  const Target& target_;
  Precision precision_;
  const PlanChoice& choose_;
};

}  // namespace

void pack_operands(Function& function, const Target& target, Precision precision,
                   const PlanChoice& choose) {
  OperandPacker(function, target, precision, choose).run(function);
}

}  // namespace weft::graph
