#include "arith/simplify.h"
#include "loop/passes/passes.h"
#include "target/gpu.h"

namespace weft::loop {
namespace {

/// Has one store add all the integer products along a tile's depth, which a back end may do at
/// once.
void sum_along_depth(TileParts& parts) {
  const Axis depth = parts.axes.front();
  parts.axes.erase(parts.axes.begin());
  Expr terms = constant(parts.store.value.type(), 0);
  for (int64_t index = 0; index < depth.extent.as_integer(); ++index)
    terms = terms + weft::substitute(parts.store.combined_term(), {{depth.var, index}});
  parts.store.value = parts.store.target + terms;
}

/// Repeats a tile's store, with the axis of its target's columns in vector registers.
Body as_vector_loops(TileParts parts, const Target& target, LoopKind kind) {
  const Expr& columns = parts.store.target.args().back();
  const auto column = std::ranges::find_if(parts.axes, [&](const Axis& axis) {
    return linear_coefficient(columns, axis.var) == Expr(1);
  });
  std::vector<For> loops;
  for (const Axis& axis : parts.axes) {
    if (column == parts.axes.end() || axis != *column) loops.push_back({axis, kind});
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
  std::vector<Buffer> for_matrix_unit;
  std::vector<Buffer> operands;
  walk(kernel.body, [&](const Stmt& stmt) {
    if (const auto* tile = stmt.as<Tile>(); tile == nullptr || tile->op != TileOp::MultiplyAdd)
      return;
    const auto [axes, store] = parts_of_tile(stmt);
    for (const Buffer& buffer : buffers_read(store.value)) {
      if (buffer != store.target.buffer()) operands.push_back(buffer);
      const bool cooperates =
          target.is_gpu() &&
          matrix_side(target.gpu(), buffers_read(store.value).front().type()) > 0;
      if (cooperates || is_matrix_tile(target, {.k = axes.front().extent.value().integer()}))
        for_matrix_unit.push_back(buffer);
    }
  });
  const auto is_large = [&](const Buffer& buffer) { return contains(for_matrix_unit, buffer); };
  const bool has_unit = target.is_gpu() || target.has("amx-tile");

  // Operand tiles would not fit in registers beside the sums, so each multiply-add reads memory.
  std::unordered_map<Buffer, TileParts> loaded;
  transform(kernel.body, [&](Stmt stmt) -> Body {
    if (auto* allocate = stmt.as<Allocate>()) {
      if (has_unit && is_large(allocate->buffer)) return single(std::move(stmt));
      if (contains(operands, allocate->buffer)) return {};
      if (allocate->scope == Scope::Tile) allocate->scope = Scope::Local;
    }
    if (stmt.as<Tile>() == nullptr) return single(std::move(stmt));
    TileParts parts = parts_of_tile(stmt);
    const bool large = std::ranges::any_of(
        concatenated(buffers_read(parts.store.value), {parts.store.target.buffer()}), is_large);
    if (large && has_unit) return single(std::move(stmt));
    if (contains(operands, parts.store.target.buffer())) {
      loaded.insert_or_assign(parts.store.target.buffer(), parts);
      return {};
    }
    for (const auto& [buffer, load] : loaded) {
      parts.store.value = replace_loads(parts.store.value, buffer, [&](const auto& indices) {
        return weft::substitute(load.store.value, zip_map(vars_of(load.axes), indices));
      });
    }
    if (!large && stmt.as<Tile>()->op == TileOp::MultiplyAdd &&
        is_integer(parts.store.value.type()))
      sum_along_depth(parts);
    return as_vector_loops(parts, target, large ? LoopKind::Serial : LoopKind::Unrolled);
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
