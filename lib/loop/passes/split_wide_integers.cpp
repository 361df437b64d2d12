#include "arith/visit.h"
#include "loop/passes/passes.h"

namespace weft::loop {
namespace {

bool is_wide(DType type) { return type == DType::I64 || type == DType::U64; }
Expr word(int64_t value) { return Scalar::of_integer(DType::U32, value); }
Expr as_signed(const Expr& x) { return cast(DType::I32, x); }
Expr shift_right(const Expr& x, int bits) {
  return Expr::make(Op::Shr, {x, Scalar::of_integer(x.type(), bits)});
}

/// A 64-bit integer as two u32.
struct Words {
  Expr low;
  Expr high;
};

Words sign_extended(const Expr& low) {
  return {low, cast(DType::U32, shift_right(as_signed(low), 31))};
}

Words operator+(const Words& a, const Words& b) {
  const Expr low = a.low + b.low;
  return {low, a.high + b.high + cast(DType::U32, lt(low, a.low))};
}

Words operator-(const Words& a, const Words& b) {
  return {a.low - b.low, a.high - b.high - cast(DType::U32, lt(a.low, b.low))};
}

Words operator*(const Words& a, const Words& b) {
  const auto bottom = [](const Expr& x) { return x & word(0xffff); };
  const auto top = [](const Expr& x) { return shift_right(x, 16); };
  const Expr middle = top(a.low) * bottom(b.low) + top(bottom(a.low) * bottom(b.low));
  const Expr carry =
      top(a.low) * top(b.low) + top(middle) + top(bottom(a.low) * top(b.low) + bottom(middle));
  return {a.low * b.low, carry + a.low * b.high + a.high * b.low};
}

Words choose(const Expr& condition, const Words& a, const Words& b, Op op = Op::Select) {
  return {Expr::make(op, {condition, a.low, b.low}), Expr::make(op, {condition, a.high, b.high})};
}

Words negated(const Words& a) { return Words{word(0), word(0)} - a; }

Expr less(const Words& a, const Words& b, DType type) {
  const DType top = type == DType::I64 ? DType::I32 : DType::U32;
  return lt(cast(top, a.high), cast(top, b.high)) | (eq(a.high, b.high) & lt(a.low, b.low));
}

Expr is_negative(const Words& x, DType type) { return less(x, {word(0), word(0)}, type); }

/// Long division, one bit at a time, rounding towards minus infinity.
Words divided(const Words& a, const Words& b, DType type) {
  const Words divisor = choose(is_negative(b, type), negated(b), b);
  Words bits =
      choose(is_negative(a, type), negated(a), a);  // The quotient moves in from the right.
  Words rest{word(0), word(0)};
  for (int step = 0; step < 64; ++step) {
    const Expr overflows = is_negative(rest, DType::I64);
    rest = rest + rest + Words{shift_right(bits.high, 31), word(0)};
    const Expr goes = overflows | logical_not(less(rest, divisor, DType::U64));
    rest = choose(goes, rest - divisor, rest);
    bits = bits + bits + Words{cast(DType::U32, goes), word(0)};
  }
  const Words rounded_away =
      bits + Words{cast(DType::U32, ne(rest.low | rest.high, word(0))), word(0)};
  return choose(ne(is_negative(a, type), is_negative(b, type)), negated(rounded_away), bits);
}

Expr to_float(const Words& x, DType from, DType to) {
  const Expr negative = is_negative(x, from);
  const Words size = choose(negative, negated(x), x);
  const Expr value =
      cast(DType::F32, size.high) * constant(DType::F32, 0x1p32) + cast(DType::F32, size.low);
  return cast(to, select(negative, -value, value));
}

/// Saturates, as every conversion from a float does.
Words from_float(const Expr& x, DType to) {
  const auto real = [](double value) { return constant(DType::F32, value); };
  const Expr negative = lt(x, real(0));
  const Expr size = to == DType::I64 ? Expr::make(Op::Abs, {x}) : max(x, real(0));
  const Expr high = Expr::make(Op::Floor, {size * real(0x1p-32)});
  const Words whole{cast(DType::U32, size - high * real(0x1p32)), cast(DType::U32, high)};
  if (to == DType::U64) return choose(le(real(0x1p64), x), {word(-1), word(-1)}, whole);
  return choose(le(real(0x1p63), size),
                choose(negative, {word(0), word(INT32_MIN)}, {word(-1), word(INT32_MAX)}),
                choose(negative, negated(whole), whole));
}

class Splitter {
 public:
  /// A scalar argument stays whole, since a back end can read either word of it.
  void split_parameter(Buffer& buffer, bool is_input) {
    if (!is_input || buffer.rank() > 0) split_buffer(buffer);
  }

  Body split(Stmt stmt) {
    if (auto* loop = stmt.as<For>()) loop->axis.extent = index(loop->axis.extent);
    if (auto* branch = stmt.as<If>()) branch->condition = narrow(branch->condition);
    if (auto* allocate = stmt.as<Allocate>()) split_buffer(allocate->buffer);
    auto* store = stmt.as<Store>();
    if (store == nullptr) return single(std::move(stmt));
    if (!is_wide(store->value.type()))
      return {{Store{narrow(store->target), narrow(store->value)}}};
    // The value may read both words of the target.
    const Words target = words(store->target);
    const Words value = words(store->value);
    const Buffer held("high", DType::U32, {});
    return {{Allocate{held}},
            {Store{held({}), value.high}},
            {Store{target.low, value.low}},
            {Store{target.high, held({})}}};
  }

 private:
  void split_buffer(Buffer& buffer) {
    if (!is_wide(buffer.type())) return;
    buffer =
        buffers_.try_emplace(buffer, buffer.name(), DType::U32, Shape{product(buffer.shape()) * 2})
            .first->second;
  }

  /// Whether it is arithmetic on positions, which a back end does in 32 bits.
  bool is_index(const Expr& expr) {
    if (expr.type() != DType::I64 || expr.is(Op::Load) || expr.is(Op::Cast) || expr.is(Op::Bitcast))
      return false;
    if (const auto value = expr.as_integer()) return *value == static_cast<int32_t>(*value);
    if (const auto found = indices_.find(expr); found != indices_.end()) return found->second;
    const auto passes = [&](const Expr& arg) { return arg.type() == DType::Bool || is_index(arg); };
    const bool result = expr.is(Op::CheckIndex) || std::ranges::all_of(expr.args(), passes);
    return indices_[expr] = result;
  }

  Expr index(const Expr& expr) {
    if (!is_index(expr)) {
      // One that is too large becomes negative, so that it stays out of range.
      const Words x = words(expr);
      return cast(DType::I64, as_signed(select(eq(x.high, word(0)), x.low, word(-1))));
    }
    return expr.reads_memory() ? with_narrow_args(expr) : expr;
  }

  Expr with_narrow_args(const Expr& expr) {
    return expr.with_args(mapped(expr.args(), [&](const Expr& arg) {
      return is_wide(arg.type()) ? index(arg) : narrow(arg);
    }));
  }

  /// For an expression of any other type.
  Expr narrow(const Expr& expr) {
    if (const auto found = narrowed_.find(expr); found != narrowed_.end()) return found->second;
    const auto has_words = [&](const Expr& arg) { return is_wide(arg.type()) && !is_index(arg); };
    Expr result = !expr.is(Op::Load) && std::ranges::any_of(expr.args(), has_words)
                      ? from_words(expr)
                      : with_narrow_args(expr);
    return narrowed_[expr] = result;
  }

  Expr from_words(const Expr& expr) {
    const DType type = expr.arg(0).type();
    const Words a = words(expr.arg(0));
    const Words b = words(expr.args().back());
    switch (expr.op()) {
      case Op::Eq: return eq(a.low, b.low) & eq(a.high, b.high);
      case Op::Ne: return ne(a.low, b.low) | ne(a.high, b.high);
      case Op::Lt: return less(a, b, type);
      case Op::Le: return logical_not(less(b, a, type));
      default: break;
    }
    if (!expr.is(Op::Cast) || expr.type() == DType::F64) refuse(expr);
    return is_float(expr.type())
               ? to_float(a, type, expr.type())
               : cast(expr.type(), expr.type() == DType::Bool ? a.low | a.high : a.low);
  }

  Words words(const Expr& expr) {
    if (const auto found = split_.find(expr); found != split_.end()) return found->second;
    Words result = compute_words(expr);
    return split_[expr] = result;
  }

  Words compute_words(const Expr& expr) {
    const auto arg = [&](size_t position) { return words(expr.arg(position)); };
    switch (expr.op()) {
      case Op::Load:
        if (const auto found = buffers_.find(expr.buffer()); found != buffers_.end()) {
          const Expr offset = index(offset_of(expr)) * 2;
          return {found->second({offset}), found->second({offset + 1})};
        }
        [[fallthrough]];
      case Op::Constant: return {cast(DType::U32, expr), cast(DType::U32, shift_right(expr, 32))};
      case Op::Add: return arg(0) + arg(1);
      case Op::Sub: return arg(0) - arg(1);
      case Op::Mul: return arg(0) * arg(1);
      case Op::Neg: return negated(arg(0));
      case Op::Abs: return choose(is_negative(arg(0), expr.type()), negated(arg(0)), arg(0));
      case Op::Min: return choose(less(arg(0), arg(1), expr.type()), arg(0), arg(1));
      case Op::Max: return choose(less(arg(0), arg(1), expr.type()), arg(1), arg(0));
      case Op::And:
      case Op::Or:
      case Op::Xor:
        return {Expr::make(expr.op(), {arg(0).low, arg(1).low}),
                Expr::make(expr.op(), {arg(0).high, arg(1).high})};
      case Op::Select:
      case Op::If: return choose(narrow(expr.arg(0)), arg(1), arg(2), expr.op());
      case Op::Cast:
      case Op::Bitcast: {
        const DType from = expr.arg(0).type();
        if (is_wide(from)) return arg(0);
        if (from == DType::F64) refuse(expr);
        const Expr x = narrow(expr.arg(0));
        if (is_float(from)) return from_float(cast(DType::F32, x), expr.type());
        return is_signed_integer(from) ? sign_extended(cast(DType::U32, x))
                                       : Words{cast(DType::U32, x), word(0)};
      }
      case Op::Div:
      case Op::Mod:
        if (!is_index(expr)) {
          const Words quotient = divided(arg(0), arg(1), expr.type());
          return expr.is(Op::Div) ? quotient : arg(0) - quotient * arg(1);
        }
        [[fallthrough]];
      default:
        if (!is_index(expr) || expr.is(Op::Shl)) refuse(expr);
        return sign_extended(cast(DType::U32, index(expr)));
    }
  }

  [[noreturn]] static void refuse(const Expr& expr) {
    fail("the device lacks shaderInt64, which {} on 64-bit integers needs", name_of(expr.op()));
  }

  std::unordered_map<Buffer, Buffer> buffers_;
  std::unordered_map<Expr, bool> indices_;
  std::unordered_map<Expr, Words> split_;
  ExprMap narrowed_;
};

}  // namespace

void split_wide_integers(Kernel& kernel, const Target& target) {
  if (!target.is_gpu() || target.gpu().has("shaderInt64")) return;
  Splitter splitter;
  for (Buffer& buffer : kernel.inputs) splitter.split_parameter(buffer, true);
  for (Buffer& buffer : kernel.outputs) splitter.split_parameter(buffer, false);
  transform(kernel.body, [&](Stmt stmt) { return splitter.split(std::move(stmt)); });
}

}  // namespace weft::loop
