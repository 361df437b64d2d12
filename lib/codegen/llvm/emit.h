/// The translation to LLVM IR, for the files of this folder.
#pragma once

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include <deque>

#include "arith/simplify.h"
#include "loop/ir.h"

namespace weft::llvm_codegen {

using Builder = llvm::IRBuilder<>;

/// Adds a kernel's function to `module`.
void emit_kernel(const loop::Kernel& kernel, const Target& target, llvm::Module& module);

/// The type of one element in a register. A bfloat16 is its bits.
llvm::Type* register_type(llvm::LLVMContext& context, DType type);

/// Emits one operation. The operands are all scalars or all vectors of one length.
/// `nonnegative` says that both integer operands are, which makes a division cheap.
llvm::Value* emit_operation(Builder& builder, Op op, DType result, DType operand,
                            const std::vector<llvm::Value*>& args, bool nonnegative = false);

/// Emits expressions and stores. Within a vectorized loop, whatever depends on the loop's variable
/// is a vector and everything else stays a scalar. Guards become masks, so there are no branches.
class ExprEmitter {
 public:
  ExprEmitter(Builder& builder, const Target& target, llvm::Value* bad_index)
      : builder_(builder), target_(target), bad_index_(bad_index) {}

  void define_symbol(const Expr& symbol, llvm::Value* value) { vars_[symbol] = {value, 0}; }
  void define_loop(const Axis& axis, llvm::Value* value, int depth);
  void define_buffer(const Buffer& buffer, llvm::Value* address) { buffers_[buffer] = address; }
  /// Gives a buffer of constant size a place on the stack.
  void allocate_on_stack(const Buffer& buffer);

  /// Emits `body` once for all iterations of `axis`. With `masked`, the extent may be short of
  /// `lanes`, but not zero.
  void in_lanes(const Axis& axis, int64_t lanes, bool masked, const std::function<void()>& body);
  /// Emits `body` so that it touches memory only where `condition` holds.
  void guarded(llvm::Value* condition, const std::function<void()>& body);
  bool has_lanes() const { return static_cast<bool>(lane_); }

  llvm::Value* emit(const Expr& expr);
  void emit_store(const loop::Store& store);
  /// The address of the element at a scalar offset.
  llvm::Value* address(const Buffer& buffer, const Expr& offset);

  Simplifier& facts() { return facts_; }

 private:
  struct Variable {
    llvm::Value* value;
    int depth;
  };
  /// Where the lanes of an access lie: side by side from `base`, or at `base` plus `offsets`.
  struct Place {
    llvm::Value* base = nullptr;
    llvm::Value* offsets = nullptr;
    bool varies = false;
    bool whole_vector_is_safe = false;
  };

  llvm::Value* value_of(const Expr& expr);
  llvm::Value* compute(const Expr& expr);
  llvm::Value* compare_lanes(const Expr& comparison);
  llvm::Value* emit_dot(const Expr& sum);
  llvm::Value* upper_halves(const Expr& narrowing);
  llvm::Value* check_index(llvm::Value* index, llvm::Value* extent);
  llvm::Value* load(const Expr& access);
  llvm::Value* load_nearby(llvm::Type* element, const Place& place, llvm::Value* mask);
  llvm::Value* reduce_lanes(const loop::Store& store);
  llvm::Value* base_address(const Buffer& buffer, const Polynomial& offset);
  Place locate(const Expr& access);

  llvm::Value* lane_numbers(llvm::Type* type, int64_t step = 1);
  llvm::Value* splat(llvm::Value* value);
  std::vector<llvm::Value*> alike(std::vector<llvm::Value*> values);
  llvm::Value* both(llvm::Value* a, llvm::Value* b);
  llvm::Value* vector_mask();
  llvm::Value* if_guard_holds(llvm::Value* address);
  llvm::Type* memory_type(DType type);

  Builder& builder_;
  const Target& target_;
  llvm::Value* bad_index_;
  llvm::Value* spare_ = nullptr;  // Takes the scalar accesses that a guard turns off.
  Simplifier facts_;
  std::unordered_map<Expr, Variable> vars_;
  std::unordered_map<Buffer, llvm::Value*> buffers_;
  std::unordered_map<Expr, llvm::Value*> emitted_;  // Within the current statement.
  Expr lane_;
  int64_t lanes_ = 1;
  llvm::Value* tail_ = nullptr;   // The lanes within the loop's extent, or null for all.
  llvm::Value* guard_ = nullptr;  // A scalar or a vector, or null for none.
};

/// Emits tile operations as AMX instructions, on fixed registers with one configuration.
class AmxEmitter {
 public:
  AmxEmitter(Builder& builder, ExprEmitter& exprs, const loop::Kernel& kernel,
             const Target& target);

  /// Other libraries change the configuration, so every call of a kernel with tiles loads it.
  void begin();
  void emit(const loop::Stmt& tile);
  void end();

  /// Announces the multiply-adds of the straight code that follows.
  void expect_products(int64_t count);
  /// Emits something between those, evenly, or at once if there are none. A burst of prefetches
  /// would hold up the loads of tiles.
  void interleave(std::function<void()> filler);

 private:
  enum class Role : uint8_t { Sums, Left, Right };
  struct Transfer {
    llvm::Value* address;
    llvm::Value* stride;
    bool streams;  // It is not worth a place in the first-level cache.
  };

  std::vector<Transfer> transfers(Role role, const loop::TileParts& parts, const Expr& access);
  void load_if_pending(int tile);

  Builder& builder_;
  ExprEmitter& exprs_;
  std::vector<Buffer> inputs_;
  std::unordered_map<Buffer, Role> roles_;
  bool left_is_staged_ = false;
  std::deque<std::function<void()>> fillers_;
  int64_t products_to_come_ = 0;               // In instructions.
  std::unordered_map<int, Transfer> pending_;  // Operand loads wait for their first use.
};

}  // namespace weft::llvm_codegen
