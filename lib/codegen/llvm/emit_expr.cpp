#include <llvm/Analysis/VectorUtils.h>

#include <map>

#include "base/artifact.h"
#include "codegen/llvm/emit.h"

namespace weft::llvm_codegen {
namespace {

using llvm::Value;

/// Room after a stack buffer, so that a vector at its end needs no mask and it can live in
/// registers.
constexpr int64_t kStackSlack = 64;
const llvm::Align kAnyAddress(1);

bool is_vector(const Value* value) { return value->getType()->isVectorTy(); }

llvm::AllocaInst* allocate_at_entry(Builder& builder, llvm::Type* type) {
  llvm::BasicBlock& entry = builder.GetInsertBlock()->getParent()->getEntryBlock();
  llvm::AllocaInst* slot = Builder(&entry, entry.begin()).CreateAlloca(type);
  slot->setAlignment(llvm::Align(artifact::kTensorAlignment));
  return slot;
}

}  // namespace

void ExprEmitter::define_loop(const Axis& axis, Value* value, int depth) {
  facts_.bind(axis);
  vars_[axis.var] = {value, depth};
}

void ExprEmitter::allocate_on_stack(const Buffer& buffer) {
  const int64_t count = product(buffer.shape()).value().integer() + kStackSlack;
  buffers_[buffer] =
      allocate_at_entry(builder_, llvm::ArrayType::get(memory_type(buffer.type()), count));
}

void ExprEmitter::in_lanes(const Axis& axis, int64_t lanes, bool masked,
                           const std::function<void()>& body) {
  Value* extent = emit(axis.extent);
  lane_ = axis.var;
  lanes_ = lanes;
  define_loop(axis, lane_numbers(builder_.getInt64Ty()), 0);
  if (masked) {
    tail_ = builder_.CreateICmpSLT(lane_numbers(builder_.getInt32Ty()),
                                   splat(builder_.CreateTrunc(extent, builder_.getInt32Ty())));
  }
  body();
  lane_ = {};
  tail_ = nullptr;
}

void ExprEmitter::guarded(Value* condition, const std::function<void()>& body) {
  Value* outer = std::exchange(guard_, both(guard_, condition));
  auto known_outside = emitted_;
  body();
  emitted_ = std::move(known_outside);
  guard_ = outer;
}

Value* ExprEmitter::emit(const Expr& expr) {
  emitted_.clear();
  return value_of(expr);
}

Value* ExprEmitter::value_of(const Expr& expr) {
  if (const auto found = emitted_.find(expr); found != emitted_.end()) return found->second;
  Value* value = compute(expr);
  return emitted_[expr] = value;
}

Value* ExprEmitter::compute(const Expr& expr) {
  switch (expr.op()) {
    case Op::Constant: {
      uint64_t bits = 0;
      expr.value().write(&bits);
      llvm::Type* type = register_type(builder_.getContext(), expr.type());
      return builder_.CreateBitCast(builder_.getIntN(type->getScalarSizeInBits(), bits), type);
    }
    case Op::Symbol:
    case Op::Var: return vars_.at(expr).value;
    case Op::Load: return load(expr);
    case Op::CheckIndex: return check_index(value_of(expr.arg(0)), value_of(expr.arg(1)));
    case Op::If: {
      std::vector<Value*> args = {value_of(expr.arg(0))};
      guarded(args[0], [&] { args.push_back(value_of(expr.arg(1))); });
      guarded(builder_.CreateNot(args[0]), [&] { args.push_back(value_of(expr.arg(2))); });
      return emit_operation(builder_, Op::Select, expr.type(), expr.type(), alike(args));
    }
    case Op::Add:
      if (Value* sum = emit_dot(expr)) return sum;
      break;
    case Op::Cast:
      if (Value* halves = upper_halves(expr)) return halves;
      break;
    case Op::Lt:
    case Op::Le:
      if (Value* mask = compare_lanes(expr)) return mask;
      break;
    default: break;
  }
  const auto is_nonnegative = [&](const Expr& arg) { return facts_.range_of(arg).min >= 0; };
  const bool nonnegative = (expr.is(Op::Div) || expr.is(Op::Mod)) && expr.type() == DType::I64 &&
                           std::ranges::all_of(expr.args(), is_nonnegative);
  const auto args = mapped(expr.args(), [&](const Expr& arg) { return value_of(arg); });
  return emit_operation(builder_, expr.op(), expr.type(), expr.args().back().type(), alike(args),
                        nonnegative);
}

/// With AVX-512, one shuffle takes the upper 16 bits of each lane.
Value* ExprEmitter::upper_halves(const Expr& narrowing) {
  const Expr& shift = narrowing.arg(0);
  if (narrowing.type() != DType::U16 || shift.type() != DType::I32 || !shift.is(Op::Shr) ||
      shift.arg(1).as_integer() != 16 || lanes_ % 16 != 0 || !target_.has("avx512bw"))
    return nullptr;
  Value* words = value_of(shift.arg(0));
  if (!is_vector(words)) return nullptr;
  return builder_.CreateShuffleVector(
      builder_.CreateBitCast(words, llvm::FixedVectorType::get(builder_.getInt16Ty(), 2 * lanes_)),
      llvm::createStrideMask(1, 2, lanes_));
}

/// Compares indices that step evenly across the lanes in 32 bits, which takes half the registers.
Value* ExprEmitter::compare_lanes(const Expr& comparison) {
  if (!lane_ || comparison.arg(0).type() != DType::I64 || comparison.reads_memory()) return nullptr;
  constexpr int64_t kLimit = 1 << 30;
  const auto is_moderate = [&](const Expr& side) {
    return side.as_integer().value_or(0) / kLimit / kLimit == 0;
  };
  const Expr difference = comparison.arg(0) - comparison.arg(1);
  const int64_t step = linear_coefficient(difference, lane_).value_or(0).as_integer().value_or(0);
  if (step == 0 || std::abs(step) >= kLimit / lanes_ ||
      !std::ranges::all_of(comparison.args(), is_moderate))
    return nullptr;
  const Expr room = facts_(clamp(-substitute(difference, {{lane_, 0}}), -kLimit, kLimit));
  return emit_operation(builder_, comparison.op(), DType::Bool, DType::I32,
                        {lane_numbers(builder_.getInt32Ty(), step),
                         splat(builder_.CreateTrunc(value_of(room), builder_.getInt32Ty()))});
}

Value* ExprEmitter::check_index(Value* index, Value* extent) {
  const std::vector<Value*> args = alike({index, extent});
  Value* outside = builder_.CreateICmpUGE(args[0], args[1]);
  guarded(outside, [&] {
    llvm::StoreInst* report = builder_.CreateAlignedStore(
        builder_.getInt32(1), if_guard_holds(bad_index_), llvm::Align(4));
    report->setAtomic(llvm::AtomicOrdering::Unordered);
  });
  return builder_.CreateSelect(outside, llvm::Constant::getNullValue(args[0]->getType()), args[0]);
}

Value* ExprEmitter::address(const Buffer& buffer, const Expr& offset) {
  emitted_.clear();
  return base_address(buffer, Polynomial(offset));
}

/// Adds the terms of outer loops first, so that LLVM can hoist and share the partial addresses.
Value* ExprEmitter::base_address(const Buffer& buffer, const Polynomial& offset) {
  std::map<int, Polynomial> by_depth;
  for (const auto& [factors, coefficient] : offset.terms()) {
    int depth = factors.empty() ? INT_MAX : 0;
    for (const Expr& var : collect(product(factors), Op::Var))
      depth = std::max(depth, vars_.at(var).depth);
    by_depth[depth] = by_depth[depth] + Polynomial(factors, coefficient);
  }
  Value* pointer = buffers_.at(buffer);
  for (const auto& [depth, part] : by_depth) {
    pointer = builder_.CreateGEP(memory_type(buffer.type()), pointer, value_of(part.to_expr()));
  }
  return pointer;
}

ExprEmitter::Place ExprEmitter::locate(const Expr& access) {
  const Polynomial offset(offset_of(access));
  Polynomial varying;
  for (const auto& [factors, coefficient] : offset.terms()) {
    if (lane_ && uses(product(factors), lane_))
      varying = varying + Polynomial(factors, coefficient);
  }
  const Polynomial uniform = offset - varying;
  Place place{.base = base_address(access.buffer(), uniform), .varies = !varying.terms().empty()};
  if (!place.varies) return place;
  if (varying.to_expr() != lane_) {
    place.offsets = value_of(varying.to_expr());
  } else if (llvm::isa<llvm::AllocaInst>(buffers_.at(access.buffer())) && lanes_ <= kStackSlack) {
    const Range start = facts_.range_of(uniform.to_expr());
    place.whole_vector_is_safe =
        start.min >= 0 && start.max <= product(access.buffer().shape()).as_integer();
  }
  return place;
}

Value* ExprEmitter::load(const Expr& access) {
  const Place place = locate(access);
  llvm::Type* element = memory_type(access.type());
  Value* value = nullptr;
  if (place.varies) {
    auto* type = llvm::FixedVectorType::get(element, lanes_);
    Value* zero = llvm::Constant::getNullValue(type);
    Value* mask = vector_mask();
    if (place.offsets != nullptr) {
      value = load_nearby(element, place, mask);
      if (value == nullptr)
        value = builder_.CreateMaskedGather(type,
                                            builder_.CreateGEP(element, place.base, place.offsets),
                                            llvm::Align(size_of(access.type())), mask, zero);
    } else if (mask != nullptr && !place.whole_vector_is_safe) {
      value = builder_.CreateMaskedLoad(type, place.base, kAnyAddress, mask, zero);
    } else {
      value = builder_.CreateAlignedLoad(type, place.base, kAnyAddress);
    }
  } else {
    value = builder_.CreateAlignedLoad(element, if_guard_holds(place.base), kAnyAddress);
  }
  return access.type() == DType::Bool ? builder_.CreateIsNotNull(value) : value;
}

/// Lanes at known small distances, as with a stride of 2, come from a longer load and a shuffle.
Value* ExprEmitter::load_nearby(llvm::Type* element, const Place& place, Value* mask) {
  const auto* known = llvm::dyn_cast<llvm::ConstantDataVector>(place.offsets);
  if (known == nullptr) return nullptr;
  std::vector<int> picks;
  for (unsigned lane = 0; lane < lanes_; ++lane) {
    if (known->getElementAsInteger(lane) >= static_cast<uint64_t>(4 * lanes_)) return nullptr;
    picks.push_back(static_cast<int>(known->getElementAsInteger(lane)));
  }
  const int span = std::ranges::max(picks) + 1;
  if (mask == nullptr && picks.front() == 0 && span <= lanes_ &&
      std::has_single_bit<unsigned>(span))
    return builder_.CreateShuffleVector(
        builder_.CreateAlignedLoad(llvm::FixedVectorType::get(element, span), place.base,
                                   kAnyAddress),
        picks);

  // Only what a lane wants is read. Index `lanes_` picks false.
  std::vector<int> wanted_by(round_up(span, lanes_), static_cast<int>(lanes_));
  for (int lane = 0; lane < lanes_; ++lane) {
    if (std::exchange(wanted_by[picks[lane]], lane) != lanes_ && mask != nullptr) return nullptr;
  }
  Value* wanted = builder_.CreateShuffleVector(mask != nullptr ? mask : splat(builder_.getTrue()),
                                               splat(builder_.getFalse()), wanted_by);
  auto* type = llvm::FixedVectorType::get(element, wanted_by.size());
  return builder_.CreateShuffleVector(
      builder_.CreateMaskedLoad(type, place.base, kAnyAddress, wanted,
                                llvm::Constant::getNullValue(type)),
      picks);
}

void ExprEmitter::emit_store(const loop::Store& store) {
  emitted_.clear();
  const Place place = locate(store.target);
  Value* value = lane_ && !place.varies ? reduce_lanes(store) : value_of(store.value);
  llvm::Type* element = memory_type(store.target.type());
  value = builder_.CreateZExtOrBitCast(value, value->getType()->getWithNewType(element));
  if (!place.varies) {
    builder_.CreateAlignedStore(value, if_guard_holds(place.base), kAnyAddress);
    return;
  }
  value = splat(value);
  Value* mask = vector_mask();
  if (place.offsets != nullptr) {
    builder_.CreateMaskedScatter(value, builder_.CreateGEP(element, place.base, place.offsets),
                                 llvm::Align(size_of(store.target.type())), mask);
  } else if (mask != nullptr && !place.whole_vector_is_safe) {
    builder_.CreateMaskedStore(value, place.base, kAnyAddress, mask);
  } else {
    if (mask != nullptr) {
      value = builder_.CreateSelect(
          mask, value, builder_.CreateAlignedLoad(value->getType(), place.base, kAnyAddress));
    }
    builder_.CreateAlignedStore(value, place.base, kAnyAddress);
  }
}

/// The value for a store that every lane combines into: folds the vector in halves.
Value* ExprEmitter::reduce_lanes(const loop::Store& store) {
  const Expr& update = store.value;
  if (!store.combined_term()) {
    if (uses(update, lane_)) fail("the lanes of loop {} all write {}", lane_, store.target);
    return value_of(update);
  }
  const auto combine = [&](Value* a, Value* b) {
    return emit_operation(builder_, update.op(), update.type(), update.type(), {a, b});
  };
  Value* terms = splat(value_of(store.combined_term()));
  if (Value* mask = vector_mask()) {
    terms = builder_.CreateSelect(mask, terms,
                                  splat(value_of(identity_of(update.op(), update.type()))));
  }
  if (update.type() == DType::Bool && update.is(Op::Max))
    return combine(value_of(store.target), builder_.CreateOrReduce(terms));
  for (int half = static_cast<int>(lanes_) / 2; half > 0; half /= 2) {
    terms = combine(builder_.CreateShuffleVector(terms, llvm::createSequentialMask(0, half, 0)),
                    builder_.CreateShuffleVector(terms, llvm::createSequentialMask(half, half, 0)));
  }
  return combine(value_of(store.target), builder_.CreateExtractElement(terms, uint64_t{0}));
}

Value* ExprEmitter::lane_numbers(llvm::Type* type, int64_t step) {
  std::vector<llvm::Constant*> numbers(lanes_);
  for (int64_t lane = 0; lane < lanes_; ++lane)
    numbers[lane] = llvm::ConstantInt::getSigned(type, lane * step);
  return llvm::ConstantVector::get(numbers);
}

Value* ExprEmitter::splat(Value* value) {
  return is_vector(value) ? value : builder_.CreateVectorSplat(lanes_, value);
}

std::vector<Value*> ExprEmitter::alike(std::vector<Value*> values) {
  if (std::ranges::any_of(values, is_vector)) {
    for (Value*& value : values) value = splat(value);
  }
  return values;
}

Value* ExprEmitter::both(Value* a, Value* b) {
  if (a == nullptr || b == nullptr) return a != nullptr ? a : b;
  return builder_.CreateAnd(alike({a, b}));
}

Value* ExprEmitter::vector_mask() {
  Value* mask = both(tail_, guard_);
  return mask != nullptr ? splat(mask) : nullptr;
}

Value* ExprEmitter::if_guard_holds(Value* address) {
  if (guard_ == nullptr) return address;
  if (spare_ == nullptr) spare_ = allocate_at_entry(builder_, builder_.getInt64Ty());
  Value* holds = is_vector(guard_) ? builder_.CreateOrReduce(vector_mask()) : guard_;
  return builder_.CreateSelect(holds, address, spare_);
}

llvm::Type* ExprEmitter::memory_type(DType type) {
  return register_type(builder_.getContext(), type == DType::Bool ? DType::U8 : type);
}

}  // namespace weft::llvm_codegen
