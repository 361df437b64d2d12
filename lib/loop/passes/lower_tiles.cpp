#include "arith/simplify.h"
#include "loop/passes/passes.h"

namespace weft::loop {
namespace {

/// Unrolls a tile's store, with the axis of its target's columns in vector registers.
Body as_vector_loops(TileParts parts, const Target& target) {
  const Expr& columns = parts.store.target.args().back();
  const auto column = std::ranges::find_if(parts.axes, [&](const Axis& axis) {
    return linear_coefficient(columns, axis.var) == Expr(1);
  });
  std::vector<For> loops;
  for (const Axis& axis : parts.axes) {
    if (column == parts.axes.end() || axis != *column) loops.push_back({axis, LoopKind::Unrolled});
  }
  Body body = {{parts.store}};
  if (column != parts.axes.end()) {
    const int64_t lanes = target.lanes(parts.store.target.type());
    const Expr vector = Expr::var("vector");
    const Expr lane = Expr::var("lane");
    loops.push_back({{vector, ceil_div(column->extent, lanes)}, LoopKind::Unrolled});
    loops.push_back({{lane, min(column->extent - vector * lanes, lanes)}, LoopKind::Vectorized});
    substitute(body, {{column->var, vector * lanes + lane}});
  }
  return nest(loops, body);
}

}  // namespace

void lower_tiles(Kernel& kernel, const Target& target) {
  bool for_matrix_unit = false;
  std::vector<Buffer> operands;
  walk(kernel.body, [&](const Stmt& stmt) {
    if (const auto* tile = stmt.as<Tile>(); tile == nullptr || tile->op != TileOp::MultiplyAdd)
      return;
    const Store store = parts_of_tile(stmt).store;
    for (const Buffer& buffer : buffers_read(store.value)) {
      if (buffer != store.target.buffer()) operands.push_back(buffer);
      for_matrix_unit = for_matrix_unit || buffer.type() == DType::BF16;
    }
  });
  if (for_matrix_unit && target.bfloat16_tile) return;

  // Operand tiles would not fit in registers beside the sums, so each multiply-add reads memory.
  std::unordered_map<Buffer, TileParts> loaded;
  transform(kernel.body, [&](Stmt stmt) -> Body {
    if (auto* allocate = stmt.as<Allocate>()) {
      if (contains(operands, allocate->buffer)) return {};
      if (allocate->scope == Scope::Tile) allocate->scope = Scope::Local;
    }
    if (stmt.as<Tile>() == nullptr) return single(std::move(stmt));
    TileParts parts = parts_of_tile(stmt);
    if (contains(operands, parts.store.target.buffer())) {
      loaded.insert_or_assign(parts.store.target.buffer(), parts);
      return {};
    }
    for (const auto& [buffer, load] : loaded) {
      parts.store.value = replace_loads(parts.store.value, buffer, [&](const auto& indices) {
        return weft::substitute(load.store.value, zip_map(vars_of(load.axes), indices));
      });
    }
    return as_vector_loops(parts, target);
  });
}

void reuse_tiles(Kernel& kernel) {
  walk(kernel.body, [](Stmt& parent) {
    std::unordered_map<Buffer, Expr> holds;
    Body kept;
    for (Stmt& stmt : parent.body) {
      const auto* tile = stmt.as<Tile>();
      if (tile == nullptr || tile->op == TileOp::Store) {
        holds.clear();  // Memory may have changed.
      } else {
        const Store store = parts_of_tile(stmt).store;
        const Expr before = std::exchange(holds[store.target.buffer()], store.value);
        if (tile->op == TileOp::Load && before == store.value) continue;
      }
      kept.push_back(std::move(stmt));
    }
    parent.body = std::move(kept);
  });
}

}  // namespace weft::loop
