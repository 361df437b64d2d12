#include "arith/math.h"
#include "arith/simplify.h"
#include "graph/passes/passes.h"

namespace weft::graph {
namespace {

/// One axis of a packed operand: its extent, and its index in the axes of the reader.
struct PackedAxis {
  Expr extent;
  Expr index;
};

std::vector<PackedAxis> axes_used(const std::vector<Axis>& axes, const Expr& operand) {
  std::vector<PackedAxis> used;
  for (const Axis& axis : axes) {
    if (uses(operand, axis.var)) used.push_back({axis.extent, axis.var});
  }
  return used;
}

class Packer {
 public:
  Packer(const Function& function, const Target& target, Precision precision)
      : weights_(find_weights(function)), target_(target), precision_(precision) {}

  void run(Function& function) {
    for (Binding& binding : function.body) {
      reader_ = &binding;
      Formula* formula = binding.formula();
      if (formula != nullptr && formula->is_contraction()) {
        if (!formula->tile) pack_contraction(*formula);
      } else if (formula != nullptr && !weights_.contains(binding.tensor())) {
        transpose_weights(*formula);
      }
      body_.push_back(std::move(binding));
    }
    function.body = std::move(body_);
  }

 private:
  /// Adds a map with the given axes, and returns the reader's load from it. An axis that the reader
  /// indexes by a plain variable stands for that variable in what `element` returns.
  Expr pack(const std::vector<PackedAxis>& layout,
            const std::function<Expr(const std::vector<Expr>&)>& element) {
    Formula map{.axes = make_axes(
                    mapped(layout, [](const PackedAxis& axis) { return simplify(axis.extent); }))};
    ExprMap kept;
    for (size_t axis = 0; axis < layout.size(); ++axis) {
      if (layout[axis].index.is(Op::Var)) kept[layout[axis].index] = map.axes[axis].var;
    }
    map.value = Simplifier(map.axes)(substitute(element(vars_of(map.axes)), kept));
    body_.push_back(reader_->helper("packed", std::move(map)));
    return body_.back().tensor()(mapped(layout, &PackedAxis::index));
  }

  Expr copy_in_order(const std::vector<Axis>& axes, const Expr& operand) {
    return pack(axes_used(axes, operand), [&](const auto&) { return operand; });
  }

  /// The operand at the given positions along some axes, and zero past their ends.
  static Expr padded_at(const Expr& operand, const std::vector<Axis>& axes,
                        const std::vector<Expr>& positions) {
    Expr inside = boolean(true);
    for (size_t axis = 0; axis < axes.size(); ++axis)
      inside = inside & lt(positions[axis], axes[axis].extent);
    return if_else(inside, substitute(operand, zip_map(vars_of(axes), positions)),
                   constant(operand.type(), 0));
  }

  void pack_contraction(Formula& formula) {
    if (formula.axes.size() < 2 || formula.reduce_axes.empty()) return;
    const Expr right = formula.value.arg(1);
    const Axis rows = formula.axes[formula.row_axis()];
    const Axis columns = formula.axes.back();
    const std::vector<Axis> outer(formula.axes.begin(), formula.axes.end() - 1);
    const bool by_weight_matrix = right.is(Op::Load) && weights_.contains(right.buffer()) &&
                                  formula.reduce_axes.size() == 1 && outer.size() == 1;
    const TileShape extents{typical_size(rows.extent), typical_size(columns.extent),
                            typical_size(product(extents_of(formula.reduce_axes)))};
    const Expr& depth = formula.reduce_axes.back().extent;
    const int64_t batch =
        std::max<int64_t>(typical_size(product(extents_of(outer))) / extents.m, 1);
    const ContractionPlan plan =
        plan_contraction(target_.on(reader_->device()), precision_,
                         {formula.value.type(), extents, by_weight_matrix, batch,
                          typical_size(depth), depth.as_integer().has_value()});
    formula.tile = plan.tile;
    if (plan.format == OperandFormat::SplitFloat) return split_operands(formula, plan.tile);
    if (plan.splits > 1) return split_reduction(formula, plan.splits);
    pack_panels(formula);
  }

  /// Sums parts of the last reduction axis in a contraction of their own, and leaves `formula` to
  /// add them.
  void split_reduction(Formula& formula, int64_t splits) {
    const Axis part{Expr::var("part"), splits};
    Formula partial = formula;
    Axis& depth = partial.reduce_axes.back();
    depth.extent = depth.extent / splits;
    partial.axes.insert(partial.axes.begin(), part);
    partial.value = Simplifier(partial.all_axes())(
        substitute(partial.value, {{depth.var, part.var * depth.extent + depth.var}}));
    pack_panels(partial);
    body_.push_back(reader_->helper("partial", partial));
    formula = {Formula::Kind::Reduce,
               formula.axes,
               {part},
               Op::Add,
               body_.back().tensor()(vars_of(partial.axes))};
  }

  void pack_panels(Formula& formula) {
    Expr left = formula.value.arg(0);
    const Expr right = formula.value.arg(1);
    const Axis columns = formula.axes.back();
    const std::vector<Axis> outer(formula.axes.begin(), formula.axes.end() - 1);
    // A GPU rearranges activations as it stages them.
    const bool on_gpu = reader_->device().is_gpu();
    if (on_gpu && !(right.is(Op::Load) && weights_.contains(right.buffer()))) return;

    // The left operand is read where it lies, unless the inner loop would have to divide to find
    // it.
    const auto is_linear = [&](const Axis& axis) { return formula.stride(left, axis).has_value(); };
    if (!on_gpu && (!left.is(Op::Load) || !std::ranges::all_of(formula.reduce_axes, is_linear))) {
      left = copy_in_order(formula.all_axes(), left);
    }
    const int64_t width = formula.tile->n;
    std::vector<PackedAxis> layout = axes_used(outer, right);
    const size_t panel = layout.size();
    layout.push_back({ceil_div(columns.extent, width), columns.var / width});
    layout = concatenated(layout, axes_used(formula.reduce_axes, right));
    layout.push_back({width, columns.var % width});
    formula.value = left * pack(layout, [&](const auto& i) {
                      return padded_at(right, {columns}, {i[panel] * width + i.back()});
                    });
  }

  /// Both operands become tiles of bfloat16 halves, the right one with pairs of rows interleaved.
  /// The three terms come in the order that keeps one of the two tiles loaded between them.
  void split_operands(Formula& formula, const TileShape& tile) {
    const Axis m = formula.axes[0];
    const Axis n = formula.axes[1];
    const Axis k = formula.reduce_axes[0];
    const Axis step{Expr::var("step"), simplify(ceil_div(k.extent, tile.k))};
    const Axis term{Expr::var("term"), 3};
    const Axis depth{Expr::var("k"), tile.k};
    const auto half_of = [](const Expr& x, const Expr& half) {
      const SplitFloat halves = split_float(x);
      return select(eq(half, 0), halves.high, halves.low);
    };
    const Expr left = pack({{ceil_div(m.extent, tile.m), m.var / tile.m},
                            {step.extent, step.var},
                            {2, 1 - min(term.var, 1)},
                            {tile.m, m.var % tile.m},
                            {tile.k, depth.var}},
                           [&](const auto& i) {
                             const std::vector at = {i[0] * tile.m + i[3], i[1] * tile.k + i[4]};
                             return half_of(padded_at(formula.value.arg(0), {m, k}, at), i[2]);
                           });
    const Expr right = pack({{ceil_div(n.extent, tile.n), n.var / tile.n},
                             {step.extent, step.var},
                             {2, term.var / 2},
                             {tile.k / 2, depth.var / 2},
                             {tile.n * 2, n.var % tile.n * 2 + depth.var % 2}},
                            [&](const auto& i) {
                              const std::vector at = {i[0] * tile.n + i[4] / 2,
                                                      i[1] * tile.k + i[3] * 2 + i[4] % 2};
                              return half_of(padded_at(formula.value.arg(1), {n, k}, at), i[2]);
                            });
    formula.reduce_axes = {step, term, depth};
    formula.value = cast(DType::F32, left) * cast(DType::F32, right);
  }

  void transpose_weights(Formula& formula) {
    if (formula.axes.empty()) return;
    const auto is_weight = [&](const Expr& load) {
      return load.is(Op::Load) && weights_.contains(load.buffer());
    };
    // The activations decide which way a reduction is vectorised, and the weights follow.
    Formula activations = formula;
    activations.value = rewrite(formula.value, [&](const Expr& node) {
      return is_weight(node) ? constant(node.type(), 1) : node;
    });
    const std::vector<Axis> order = activations.reduces_rows()
                                        ? formula.all_axes()
                                        : concatenated(formula.reduce_axes, formula.axes);
    Simplifier simplify(order);
    for (const Expr& load : collect(formula.value, Op::Load)) {
      if (!is_weight(load) || std::ranges::any_of(load.args(), &Expr::reads_memory)) continue;
      const auto stride = formula.stride(load, order.back());
      if (stride == Expr(0) || stride == Expr(1)) continue;
      // A copy must be no larger, and must not read what a guard keeps the formula from reading.
      const Shape shape = mapped(axes_used(order, load), &PackedAxis::extent);
      Expr safe = le(product(shape), product(load.buffer().shape()));
      for (size_t axis = 0; axis < load.args().size(); ++axis) {
        safe = safe & le(0, load.arg(axis)) & lt(load.arg(axis), load.buffer().shape()[axis]);
      }
      if (simplify.proves(safe))
        formula.value = substitute(formula.value, {{load, copy_in_order(order, load)}});
    }
  }

  std::unordered_set<Buffer> weights_;
  const Target& target_;
  Precision precision_;
  const Binding* reader_ = nullptr;
  std::vector<Binding> body_;
};

}  // namespace

void pack_operands(Function& function, const Target& target, Precision precision) {
  Packer(function, target, precision).run(function);
}

}  // namespace weft::graph
