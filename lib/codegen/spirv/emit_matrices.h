#pragma once

#include "codegen/spirv/emit_expr.h"

namespace weft::spirv {

/// Emits a workgroup's tile operations as cooperative matrices. A tile is cut into square
/// fragments, which are dealt out to a grid of subgroups in turn. Tiles come from and go to shared
/// memory.
class MatrixEmitter {
 public:
  MatrixEmitter(Builder& builder, Memory& memory, ExprEmitter& exprs, const loop::Kernel& kernel,
                const GpuCapabilities& gpu);

  void emit(const loop::Stmt& tile);
  /// Shared memory may change, or the block end, so what was loaded must be loaded again.
  void forget_fragments() { fragments_.clear(); }

 private:
  /// Where a tile lies: in vectors of 16 bytes, by rows or else by columns.
  struct Place {
    Buffer buffer;
    Expr start;
    int64_t stride = 0;
    bool by_rows = true;
    int64_t vector = 0;  // Elements in a vector.
  };

  /// A tile of sums.
  struct Sums {
    Dim3 shape;                    // Columns, rows and depth.
    Dim3 grid;                     // Of subgroups.
    std::vector<Words> variables;  // This subgroup's, by row and column.
  };

  Dim3 choose_grid(const Dim3& shape, int64_t subgroups, int64_t stored_rows) const;
  Id matrix_type(DType type, spv::CooperativeMatrixUse use);
  Place locate(const Expr& element, const std::vector<Axis>& axes);
  /// The operands of a load or store, from its pointer on, for the fragment at an element.
  Words address(const Place& place, const Expr& row, const Expr& column);
  Id fragment(const Buffer& tile, spv::CooperativeMatrixUse use, const Expr& row,
              const Expr& column);
  void multiply_add(const std::vector<Buffer>& tiles, const Sums& sums);
  void store(const loop::TileParts& parts);

  Builder& builder_;
  Memory& memory_;
  ExprEmitter& exprs_;
  int64_t side_ = 0;
  const Axis subgroup_{Expr::var("subgroup"), 64};
  std::unordered_map<Buffer, Sums> sums_;
  std::unordered_map<Buffer, Place> sources_;
  std::unordered_map<Expr, Id> fragments_;  // By their first vector.
};

}  // namespace weft::spirv
