#include "arith/simplify.h"
#include "arith/visit.h"
#include "graph/packing.h"
#include "graph/passes/passes.h"

namespace weft::graph {
namespace {

/// An element as (byte - zero) * scale. An integer has no scale.
struct Quantized {
  Expr byte;
  Expr zero;
  Expr scale;
};

/// Matches what DequantizeLinear and the integer operators import as.
std::optional<Quantized> match(Expr value) {
  Quantized parts{{}, constant(DType::I32, 0), {}};
  if (value.type() == DType::F32) {
    parts.scale = value.is(Op::Mul) ? value.arg(1) : constant(DType::F32, 1);
    value = without_cast(value.is(Op::Mul) ? value.arg(0) : value);
  }
  if (value.type() != DType::I32) return std::nullopt;
  if (value.is(Op::Sub)) parts.zero = value.arg(1);
  parts.byte = without_cast(value.is(Op::Sub) ? value.arg(0) : value);
  const bool is_byte =
      parts.byte.is(Op::Load) && is_integer(parts.byte.type()) && size_of(parts.byte.type()) == 1;
  return is_byte ? std::optional(parts) : std::nullopt;
}

class ByteMultiplier {
 public:
  explicit ByteMultiplier(const Function& function) : weights_(find_weights(function)) {}

  void run(Function& function) {
    for (Binding& binding : function.body) {
      current_ = &binding;
      Formula* formula = binding.formula();
      if (formula != nullptr && formula->is_contraction() && !formula->tile) multiply(*formula);
      if (formula != nullptr && formula->is_map()) maps_[binding.tensor()] = *formula;
      body_.push_back(std::move(binding));
    }
    function.body = std::move(body_);
  }

 private:
  Buffer add(std::string_view suffix, Formula formula) {
    return Packer(*current_, body_).add(suffix, std::move(formula));
  }

  /// Follows a load through the maps that move or pad, to one that dequantises. The bytes get the
  /// same padding, with the zero point.
  std::optional<Quantized> trace(Expr load, bool through_padding = true) {
    while (load.is(Op::Load) && maps_.contains(load.buffer()) &&
           maps_.at(load.buffer()).value.is(Op::Load))
      load = maps_.at(load.buffer()).at(load.args());
    if (!load.is(Op::Load) || !maps_.contains(load.buffer())) return std::nullopt;
    const Formula& map = maps_.at(load.buffer());
    if (!map.value.is(Op::If) || map.value.arg(2) != constant(load.type(), 0))
      return match(map.at(load.args()));

    auto inner = through_padding ? trace(map.value.arg(1), false) : std::nullopt;
    const std::vector<Expr> vars = vars_of(map.axes);
    if (!inner || uses_any(inner->zero, vars) || (inner->scale && uses_any(inner->scale, vars)))
      return std::nullopt;
    const Expr padded =
        if_else(map.value.arg(0), inner->byte, cast(inner->byte.type(), inner->zero));
    inner->byte = add("padded", {.axes = map.axes, .value = padded})(load.args());
    return inner;
  }

  /// The same numbers from bytes of the given type: flipping the top bit adds or takes 128.
  void change_type(Quantized& operand, DType type) {
    const Buffer bytes = operand.byte.buffer();
    if (bytes.type() == type) return;
    const std::vector<Axis> axes = make_axes(bytes.shape());
    const Expr flipped =
        Expr::make(Op::Xor, {cast(type, bytes(vars_of(axes))), Scalar::of_integer(type, 128)});
    operand.byte = add("flipped", {.axes = axes, .value = flipped})(operand.byte.args());
    operand.zero = operand.zero + constant(DType::I32, type == DType::U8 ? 128 : -128);
  }

  /// The other operand's zero point times the sum of an operand's bytes.
  Expr correction(const Formula& formula, const Expr& byte, const Expr& other_zero) {
    if (other_zero == zero_) return zero_;
    std::vector<Axis> axes = formula.axes;
    std::erase_if(axes, [&](const Axis& axis) { return !uses(byte, axis.var); });
    return other_zero * add("total", {Formula::Kind::Reduce, axes, formula.reduce_axes, Op::Add,
                                      cast(DType::I32, byte)})(vars_of(axes));
  }

  /// Whether the sums are a matrix product's, with zero points and scales that stand outside them.
  static bool fits(const Formula& formula, const Quantized& left, const Quantized& right) {
    // Integer sums may wrap around as the model says. Those that stand for floats must not.
    constexpr int64_t kMostTerms = INT32_MAX / (255 * 255);
    const Expr terms = product(extents_of(formula.reduce_axes));
    if (left.scale && terms.as_integer().value_or(INT64_MAX) > kMostTerms) return false;
    for (const Expr& factor : {left.zero, right.zero, left.scale, right.scale}) {
      if (factor && uses_any(factor, vars_of(formula.reduce_axes))) return false;
    }
    return std::ranges::any_of(formula.axes, [&](const Axis& axis) {
      return uses(right.byte, axis.var) && !uses(left.byte, axis.var);
    });
  }

  void multiply(Formula& formula) {
    std::vector<Expr> sides = formula.value.args();
    if (sides[0].is(Op::Load) && weights_.contains(sides[0].buffer()))
      std::swap(sides[0], sides[1]);
    auto left = trace(sides[0]);
    auto right = left ? trace(sides[1]) : std::nullopt;
    if (!right) return;
    Simplifier simplify(formula.all_axes());
    for (Expr* part :
         {&left->byte, &left->zero, &left->scale, &right->byte, &right->zero, &right->scale}) {
      if (*part) *part = simplify(*part);
    }
    if (!fits(formula, *left, *right)) return;
    change_type(*left, DType::U8);
    change_type(*right, DType::I8);

    Formula bytes = formula;
    bytes.value = cast(DType::I32, left->byte) * cast(DType::I32, right->byte);
    const Expr terms = cast(DType::I32, product(extents_of(formula.reduce_axes)));
    const Expr of_right = correction(formula, right->byte, left->zero);
    const Expr of_left = correction(formula, left->byte, right->zero);
    const Expr sum = add("sums", bytes)(vars_of(formula.axes)) -
                     (of_right - terms * left->zero * right->zero) - of_left;
    formula = {.axes = formula.axes,
               .value = left->scale ? cast(DType::F32, sum) * (left->scale * right->scale) : sum};
  }

  const Expr zero_ = constant(DType::I32, 0);
  std::unordered_set<Buffer> weights_;
  std::unordered_map<Buffer, Formula> maps_;
  const Binding* current_ = nullptr;
  std::vector<Binding> body_;
};

}  // namespace

void multiply_bytes(Function& function) {
  ByteMultiplier(function).run(function);
  eliminate_dead_code(function);
}

}  // namespace weft::graph
