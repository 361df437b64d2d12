#pragma once

#include "base/artifact.h"
#include "graph/ir.h"

namespace weft::driver {

/// Turns expressions over symbols into the instructions that the runtime evaluates.
class ShapeProgram {
 public:
  /// Each symbol takes its value from the first axis of a parameter that has it as its extent.
  /// In a branch or loop, symbols come from the `outer` program instead.
  ShapeProgram(const std::vector<graph::Value>& params, ShapeProgram* outer);

  /// Has a symbol take the value of the given measurement.
  void define_measured(const Expr& symbol, int64_t number) {
    registers_[symbol] = append(artifact::Opcode::Measured, number);
  }

  void define_cache_length(const Expr& symbol) {
    registers_[symbol] = append(artifact::Opcode::CacheLength, 0);
  }

  /// The register that will hold the value of `expr`.
  uint32_t add(const Expr& expr);

  const std::vector<artifact::Instruction>& instructions() const { return instructions_; }

 private:
  uint32_t translate(const Expr& expr);
  uint32_t append(artifact::Opcode opcode, int64_t a, uint32_t b = 0, uint32_t c = 0);

  ShapeProgram* outer_;
  std::vector<artifact::Instruction> instructions_;
  std::unordered_map<Expr, uint32_t> registers_;
};

}  // namespace weft::driver
