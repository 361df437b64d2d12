#pragma once

#include <unordered_set>

#include "arith/simplify.h"
#include "codegen/spirv/memory.h"

namespace weft::spirv {

/// Emits expressions and stores, with no branches: a load that a guard turns off reads element 0.
///
/// An i64 is computed in 32 bits wherever only its low word matters, as in an index, and wherever
/// its operands are shown to fit. If that depends on symbols, it becomes one of size_limits().
class ExprEmitter {
 public:
  ExprEmitter(Builder& builder, Memory& memory, const GpuCapabilities& gpu)
      : builder_(builder), memory_(memory), has_wide_integers_(gpu.has("shaderInt64")) {}

  void define_symbol(const Expr& symbol, Id word) {
    known_.values[cast(DType::U32, symbol)] = word;
  }
  void define_loop(const Axis& axis, Id word);
  /// Runs `body`, and forgets the values and loops that it defines.
  void scoped(const std::function<void()>& body);
  /// Notes which elements the stores of `body` load in aligned fours.
  void find_quads(const loop::Body& body);

  Id emit(const Expr& expr);
  /// An i64 that must fit in a signed word.
  Id emit_extent(const Expr& extent);
  /// Emits the first of these statements, a store, or the first four as one. Returns how many.
  size_t emit_stores(std::span<const loop::Stmt> stmts);

  /// Whether an i64 fits in a signed word, given size_limits().
  bool fits(const Expr& expr);
  const std::vector<Expr>& size_limits() const { return size_limits_; }
  Simplifier& facts() { return facts_; }

 private:
  struct Quad {
    Expr first;  // The load of its first element.
    uint32_t component;
  };
  struct Known {
    std::unordered_map<Expr, Id> values;  // Those that read no memory, and whole quads.
    std::unordered_map<Expr, int> quads;  // A bit for each element that is loaded.
    std::vector<Expr> loops;
  };

  Id value_of(const Expr& expr);
  Id low_word(const Expr& wide) { return value_of(cast(DType::U32, wide)); }
  Id compute(const Expr& expr);
  Id compute_low_word(const Expr& wide);
  bool operands_fit(const Expr& expr);
  /// A bound on the size of an index in terms of symbols, whatever the signs of its parts, or null.
  Expr magnitude_of(const Expr& index) const;
  Id choose(const Expr& choice, DType type);
  Id load(const Expr& access);
  Id guarded_index(const Expr& offset);
  Id check_index(const Expr& check);
  std::optional<Quad> quad_of(const Expr& access);

  Builder& builder_;
  Memory& memory_;
  bool has_wide_integers_;
  ExprMap extents_;
  Simplifier facts_;
  Known known_;
  std::unordered_map<Expr, Id> loaded_;  // Values that read memory, within the current statement.
  Expr guard_ = boolean(true);
  Id guard_value_ = 0;
  std::vector<Expr> size_limits_;
};

}  // namespace weft::spirv
