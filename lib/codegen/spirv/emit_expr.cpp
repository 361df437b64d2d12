#include "codegen/spirv/emit_expr.h"

#include "loop/words.h"

namespace weft::spirv {
namespace {

bool is_wide_integer(DType type) { return type == DType::I64 || type == DType::U64; }

}  // namespace

void ExprEmitter::define_loop(const Axis& axis, Id word) {
  facts_.bind(axis);
  extents_[axis.var] = axis.extent;
  known_.loops.push_back(axis.var);
  known_.values[cast(DType::U32, axis.var)] = word;
}

void ExprEmitter::scoped(const std::function<void()>& body) {
  Known outside = known_;
  body();
  known_ = std::move(outside);
}

Id ExprEmitter::emit(const Expr& expr) {
  loaded_.clear();
  return value_of(expr);
}

Id ExprEmitter::emit_extent(const Expr& extent) {
  if (!fits(extent)) fail("the extent {} may not fit the 32 bits that a GPU's loops have", extent);
  return emit(cast(DType::U32, extent));
}

bool ExprEmitter::fits(const Expr& expr) {
  if (expr.type() != DType::I64) return false;
  const Range range = facts_.range_of(expr);
  if (range.min >= INT32_MIN && range.max <= INT32_MAX) return true;
  const Interval values = facts_.relax(expr, known_.loops);
  std::vector<Expr> sizes = {values.max, values.min ? -values.min : Expr()};
  const auto is_known = [](const Expr& size) { return size && !size.reads_memory(); };
  // With no other way to compute it, even a loose or a tight limit is better than a refusal.
  if (!has_wide_integers_ && !std::ranges::all_of(sizes, is_known)) sizes = {magnitude_of(expr)};
  for (const Expr& size : sizes) {
    if (!is_known(size)) return false;
    const bool must_do = !has_wide_integers_ && !size.as_integer();
    if (!must_do && typical_size(size) > INT32_MAX) return false;
  }
  for (const Expr& size : sizes) {
    if (const Expr limit = facts_(le(size, INT32_MAX)); limit != boolean(true))
      append_unique(size_limits_, limit);
  }
  return true;
}

Expr ExprEmitter::magnitude_of(const Expr& index) const {
  if (index.type() != DType::I64 || index.is(Op::Load) || index.is(Op::Cast)) return {};
  if (!index.reads_memory() && collect(index, Op::Var).empty()) return max(index, -index);
  if (index.is(Op::Var)) return magnitude_of(extents_.at(index));
  if (index.is(Op::Mod) || index.is(Op::CheckIndex)) return magnitude_of(index.arg(1));
  if (index.is(Op::Div) || index.is(Op::Neg) || index.is(Op::Abs))
    return magnitude_of(index.arg(0));
  const bool adds = index.is(Op::Add) || index.is(Op::Sub);
  if (!adds && !contains(std::array{Op::Mul, Op::Min, Op::Max, Op::Select, Op::If}, index.op()))
    return {};
  const Expr a = magnitude_of(index.args().end()[-2]);
  const Expr b = magnitude_of(index.args().back());
  if (!a || !b) return {};
  return adds ? a + b : index.is(Op::Mul) ? a * b : max(a, b);
}

bool ExprEmitter::operands_fit(const Expr& expr) {
  return std::ranges::all_of(expr.args(), [&](const Expr& arg) { return fits(arg); });
}

Id ExprEmitter::value_of(const Expr& expr) {
  auto& cache = expr.reads_memory() ? loaded_ : known_.values;
  if (const auto found = cache.find(expr); found != cache.end()) return found->second;
  const Id value = compute(expr);
  return cache[expr] = value;
}

Id ExprEmitter::compute(const Expr& expr) {
  const DType type = expr.type();
  switch (expr.op()) {
    case Op::Constant: return emit_constant(builder_, expr.value());
    case Op::Load: return load(expr);
    case Op::If: return choose(expr, type);
    case Op::Symbol:
    case Op::Var:
    case Op::CheckIndex:
      return emit_operation(builder_, Op::Cast, type, DType::U32, {low_word(expr)});
    default: break;
  }
  if (const auto halves = loop::halves_of(expr); halves && (*halves)[0].type() == DType::F16) {
    // One instruction rounds both.
    const Words floats = mapped(*halves, [&](const Expr& half) {
      return value_of(half.is(Op::Cast) ? cast(DType::F32, half.arg(0)) : half);
    });
    const Id pair = builder_.type(spv::OpTypeVector, {register_type(builder_, DType::F32), 2});
    return builder_.extended(GLSLstd450PackHalf2x16, builder_.word(),
                             {builder_.value(spv::OpCompositeConstruct, pair, floats)});
  }
  const DType operand = expr.args().back().type();
  if (is_wide_integer(operand) && size_of(type) < 8 && !expr.is(Op::Bitcast)) {
    if (type == DType::U32) return compute_low_word(expr.arg(0));
    if (is_integer(type) || operands_fit(expr)) {
      return emit_operation(builder_, expr.op(), type, DType::I32,
                            mapped(expr.args(), [&](const Expr& arg) { return low_word(arg); }));
    }
  }
  if ((expr.is(Op::Div) || expr.is(Op::Mod)) && operands_fit(expr) && fits(expr)) {
    return emit_operation(builder_, Op::Cast, type, DType::I32, {low_word(expr)});
  }
  return emit_operation(builder_, expr.op(), type, operand,
                        mapped(expr.args(), [&](const Expr& arg) { return value_of(arg); }));
}

Id ExprEmitter::compute_low_word(const Expr& wide) {
  const auto in_words = [&](bool nonnegative) {
    const Words args = mapped(wide.args(), [&](const Expr& arg) {
      return arg.type() == DType::Bool ? value_of(arg) : low_word(arg);
    });
    return emit_operation(builder_, wide.op(), DType::I32, DType::I32, args, nonnegative);
  };
  const auto is_argument = [&](const Expr& expr) {
    return expr.is(Op::Load) && memory_.is_scalar_argument(expr.buffer());
  };
  switch (wide.op()) {
    case Op::Symbol:
    case Op::Var: fail("{} has no value", wide);
    case Op::Add:
    case Op::Sub:
    case Op::Mul:
    case Op::Neg:
    case Op::And:
    case Op::Or:
    case Op::Xor:
    case Op::Select: return in_words(false);
    case Op::Div:
    case Op::Mod:
    case Op::Min:
    case Op::Max:
    case Op::Abs:
      if (!operands_fit(wide)) break;
      return in_words(facts_.range_of(wide.arg(0)).min >= 0 &&
                      facts_.range_of(wide.args().back()).min > 0);
    case Op::If: return choose(wide, DType::U32);
    case Op::CheckIndex: return check_index(wide);
    case Op::Cast:
      if (is_float(wide.arg(0).type())) break;
      return low_word(wide.arg(0));
    case Op::Load:
      if (!is_argument(wide)) break;
      return memory_.argument_word(wide.buffer(), 0);
    case Op::Shr:
      if (!is_argument(wide.arg(0)) || wide.arg(1).as_integer() != 32) break;
      return memory_.argument_word(wide.arg(0).buffer(), 1);
    default: break;
  }
  return emit_operation(builder_, Op::Cast, DType::U32, wide.type(), {value_of(wide)});
}

Id ExprEmitter::choose(const Expr& choice, DType type) {
  Words args = {value_of(choice.arg(0))};
  for (const size_t side : {1, 2}) {
    const Expr value = cast(type, choice.arg(side));
    if (!value.reads_memory()) {
      args.push_back(value_of(value));
      continue;
    }
    const Expr guard = guard_ & (side == 1 ? choice.arg(0) : logical_not(choice.arg(0)));
    const Id outer_value = std::exchange(guard_value_, value_of(guard));
    const Expr outer = std::exchange(guard_, guard);
    auto loaded_outside = loaded_;
    args.push_back(value_of(value));
    loaded_ = std::move(loaded_outside);
    guard_ = outer;
    guard_value_ = outer_value;
  }
  return emit_operation(builder_, Op::Select, type, type, args);
}

Id ExprEmitter::check_index(const Expr& check) {
  const Expr& index = check.arg(0);
  const DType type = operands_fit(check) ? DType::U32 : DType::U64;
  const Expr outside = le(cast(type, check.arg(1)), cast(type, index));
  builder_.if_then(value_of(guard_ & outside), [&] { memory_.report_bad_index(); });
  return value_of(select(outside, constant(DType::U32, 0), cast(DType::U32, index)));
}

Id ExprEmitter::guarded_index(const Expr& offset) {
  const Id index = low_word(offset);
  return guard_value_ == 0 ? index
                           : builder_.value(spv::OpSelect, builder_.word(),
                                            {guard_value_, index, builder_.number(0)});
}

std::optional<ExprEmitter::Quad> ExprEmitter::quad_of(const Expr& access) {
  if (access.args().size() != 1 || access.arg(0).reads_memory() ||
      !memory_.has_quads(access.buffer()))
    return std::nullopt;
  const auto component = facts_(access.arg(0) % 4).as_integer();
  if (!component) return std::nullopt;
  return Quad{access.buffer()({facts_(access.arg(0) - *component)}),
              static_cast<uint32_t>(*component)};
}

void ExprEmitter::find_quads(const loop::Body& body) {
  std::vector<Buffer> written;
  loop::walk(body, [&](const loop::Stmt& stmt) {
    if (const auto* store = stmt.as<loop::Store>()) append_unique(written, store->target.buffer());
  });
  known_.quads.clear();
  for (const loop::Stmt& stmt : body) {
    if (stmt.as<loop::Store>() == nullptr) continue;
    for (const Expr& access : collect(stmt.as<loop::Store>()->value, Op::Load)) {
      const auto quad = contains(written, access.buffer()) ? std::nullopt : quad_of(access);
      if (quad) known_.quads[quad->first] |= 1 << quad->component;
    }
  }
}

Id ExprEmitter::load(const Expr& access) {
  const auto quad = known_.quads.empty() || guard_.reads_memory() ? std::nullopt : quad_of(access);
  if (!quad || known_.quads[quad->first] != 0b1111)
    return memory_.load(access.buffer(), guarded_index(offset_of(access)));
  const Expr key = if_else(guard_, quad->first, constant(access.type(), 0));
  if (!known_.values.contains(key)) {
    const Id vector =
        memory_.load_quad(access.buffer(), guarded_index(facts_(quad->first.arg(0) / 4)));
    known_.values[key] = vector;
  }
  return from_bits(builder_, access.type(),
                   builder_.value(spv::OpCompositeExtract, builder_.word(),
                                  {known_.values[key], quad->component}));
}

size_t ExprEmitter::emit_stores(std::span<const loop::Stmt> stmts) {
  loaded_.clear();
  const loop::Store& first = *stmts.front().as<loop::Store>();
  const Buffer& buffer = first.target.buffer();
  uint32_t count = 0;
  for (; count < std::min<size_t>(stmts.size(), 4) && stmts[count].as<loop::Store>(); ++count) {
    const auto quad = quad_of(stmts[count].as<loop::Store>()->target);
    if (!quad || quad->first != facts_(first.target) || quad->component != count ||
        contains(loop::buffers_read(stmts[count]), buffer))
      break;
  }
  if (count < 4) {
    const Id value = value_of(first.value);
    memory_.store(buffer, low_word(offset_of(first.target)), value);
    return 1;
  }
  const Words elements = mapped(stmts.first(4), [&](const loop::Stmt& stmt) {
    return to_bits(builder_, buffer.type(), value_of(stmt.as<loop::Store>()->value));
  });
  memory_.store_quad(buffer, low_word(facts_(first.target.arg(0) / 4)),
                     builder_.value(spv::OpCompositeConstruct, builder_.vector(4), elements));
  return 4;
}

}  // namespace weft::spirv
