#include "codegen/spirv/emit_matrices.h"

#include "arith/polynomial.h"
#include "arith/visit.h"
#include "codegen/spirv/operations.h"
#include "loop/words.h"
#include "target/gpu.h"

namespace weft::spirv {

using loop::TileOp;

MatrixEmitter::MatrixEmitter(Builder& builder, Memory& memory, ExprEmitter& exprs,
                             const loop::Kernel& kernel, const GpuCapabilities& gpu)
    : builder_(builder), memory_(memory), exprs_(exprs) {
  const Dim3 threads = loop::workgroup_size(kernel);
  loop::walk(kernel.body, [&](const loop::Stmt& stmt) {
    if (stmt.as<loop::Tile>() == nullptr) return;
    const auto [axes, store] = loop::parts_of_tile(stmt);
    const auto extents =
        mapped(axes, [](const Axis& axis) { return axis.extent.value().integer(); });
    const std::vector<Buffer> tiles = buffers_read(store.value);
    if (stmt.as<loop::Tile>()->op == TileOp::MultiplyAdd) {
      sums_[store.target.buffer()].shape = {extents[2], extents[1], extents[0]};
      side_ = matrix_side(gpu, tiles.front().type());
      builder.require(matrix_capability(tiles.front().type(), side_, gpu["subgroupSize"]), 1);
    }
    if (stmt.as<loop::Tile>()->op != TileOp::Store || side_ == 0) return;
    Sums& sums = sums_.at(tiles.front());
    if (!sums.variables.empty()) return;
    const bool is_whole = threads.volume() == threads.x && threads.x % gpu["subgroupSize"] == 0;
    sums.grid = choose_grid(sums.shape, is_whole ? threads.x / gpu["subgroupSize"] : 0, extents[0]);
    sums.variables.assign(sums.shape.y / side_ / sums.grid.y,
                          Words(sums.shape.x / side_ / sums.grid.x));
    for (Words& row : sums.variables) {
      for (Id& sum : row)
        sum =
            builder.variable(matrix_type(DType::F32, spv::CooperativeMatrixUseMatrixAccumulatorKHR),
                             spv::StorageClassFunction);
    }
  });
}

/// The grid in which each subgroup loads the fewest fragments.
Dim3 MatrixEmitter::choose_grid(const Dim3& shape, int64_t subgroups, int64_t stored_rows) const {
  Dim3 grid;
  int64_t fewest = INT64_MAX;
  for (int64_t rows = 1; rows <= subgroups && shape.z % side_ == 0; ++rows) {
    const int64_t columns = subgroups / rows;
    const int64_t loads = shape.y / rows + shape.x / columns;
    if (subgroups % rows != 0 || stored_rows % (rows * side_) != 0 ||
        shape.x % (columns * side_) != 0 || loads >= fewest)
      continue;
    fewest = loads;
    grid = {columns, rows, 1};
  }
  if (fewest == INT64_MAX)
    fail("a tile of {} x {} does not divide among {} whole subgroups", shape.y, shape.x, subgroups);
  return grid;
}

Id MatrixEmitter::matrix_type(DType type, spv::CooperativeMatrixUse use) {
  Id element = register_type(builder_, DType::F32);
  if (type == DType::F16) {
    builder_.require("shaderFloat16", spv::CapabilityFloat16);
    element = builder_.type(spv::OpTypeFloat, {16});
  } else if (type == DType::BF16) {
    builder_.require("shaderBFloat16Type", spv::CapabilityBFloat16TypeKHR);
    builder_.require("shaderBFloat16CooperativeMatrix",
                     spv::CapabilityBFloat16CooperativeMatrixKHR);
    builder_.add_extension("SPV_KHR_bfloat16");
    element = builder_.type(spv::OpTypeFloat, {16, spv::FPEncodingBFloat16KHR});
  }
  return builder_.type(spv::OpTypeCooperativeMatrixKHR,
                       {element, builder_.number(spv::ScopeSubgroup), builder_.number(side_),
                        builder_.number(side_), builder_.number(use)});
}

MatrixEmitter::Place MatrixEmitter::locate(const Expr& element, const std::vector<Axis>& axes) {
  Simplifier& simplify = exprs_.facts();
  for (const Axis& axis : axes) simplify.bind(axis);
  const auto half = loop::source_of(element);
  const Expr word = half ? half->first : element;
  if (!word.is(Op::Load)) fail("a cooperative matrix must be a plain copy");
  const Expr offset = simplify(half ? word.arg(0) * 2 + half->second : word.arg(0));
  const auto step = [&](size_t axis) {
    return linear_coefficient(offset, axes[axis].var).value_or(0).as_integer().value_or(0);
  };
  const int64_t vector = half ? 8 : 4;
  const bool by_rows = step(1) == 1;
  const int64_t stride = step(by_rows ? 0 : 1);
  const Expr start = simplify(substitute(offset, {{axes[0].var, 0}, {axes[1].var, 0}}));
  if (step(by_rows ? 1 : 0) != 1 || stride < 1 || stride % vector != 0 ||
      simplify(start % vector) != 0)
    fail("%{} is not laid out as a cooperative matrix needs", word.buffer().name());
  return {word.buffer(), simplify(start / vector), stride / vector, by_rows, vector};
}

Words MatrixEmitter::address(const Place& place, const Expr& row, const Expr& column) {
  const Expr first = exprs_.facts()(place.start + (place.by_rows ? row : column) * place.stride +
                                    (place.by_rows ? column : row) / place.vector);
  return {memory_.quad_pointer(place.buffer, exprs_.emit_extent(first)),
          builder_.number(place.by_rows ? spv::CooperativeMatrixLayoutRowMajorKHR
                                        : spv::CooperativeMatrixLayoutColumnMajorKHR),
          builder_.number(place.stride), builder_.between_threads().front()};
}

Id MatrixEmitter::fragment(const Buffer& tile, spv::CooperativeMatrixUse use, const Expr& row,
                           const Expr& column) {
  const Place& place = sources_.at(tile);
  Id& loaded = fragments_[tile({row + place.start * tile.shape()[0], column})];
  if (loaded == 0)
    loaded = builder_.value(spv::OpCooperativeMatrixLoadKHR, matrix_type(tile.type(), use),
                            address(place, row, column));
  return loaded;
}

void MatrixEmitter::multiply_add(const std::vector<Buffer>& tiles, const Sums& sums) {
  const auto& [shape, grid, variables] = sums;
  const Id type = matrix_type(DType::F32, spv::CooperativeMatrixUseMatrixAccumulatorKHR);
  for (int64_t k = 0; k < shape.z; k += side_) {
    for (int64_t i = 0; i < std::ssize(variables); ++i) {
      for (int64_t j = 0; j < std::ssize(variables[i]); ++j) {
        const Id a = fragment(tiles[0], spv::CooperativeMatrixUseMatrixAKHR,
                              (subgroup_.var / grid.x + i * grid.y) * side_, k);
        const Id b = fragment(tiles[1], spv::CooperativeMatrixUseMatrixBKHR, k,
                              (subgroup_.var % grid.x + j * grid.x) * side_);
        const Id before = builder_.value(spv::OpLoad, type, {variables[i][j]});
        builder_.statement(spv::OpStore,
                           {variables[i][j], builder_.value(spv::OpCooperativeMatrixMulAddKHR, type,
                                                            {a, b, before})});
      }
    }
  }
}

/// Stores some whole rows of fragments.
void MatrixEmitter::store(const loop::TileParts& parts) {
  const Place place = locate(parts.store.target, parts.axes);
  const Expr source = collect(parts.store.value, Op::Load).front();
  const int64_t top = exprs_.facts()(source.arg(0) - parts.axes[0].var).as_integer().value_or(-1);
  const auto& [shape, grid, variables] = sums_.at(source.buffer());
  const int64_t band = grid.y * side_;
  if (top % band != 0) fail("the rows that a tile stores must be known");
  const Id type = matrix_type(DType::F32, spv::CooperativeMatrixUseMatrixAccumulatorKHR);
  for (int64_t row = 0; row < parts.axes[0].extent.as_integer(); row += band) {
    const Words& sums = variables.at((top + row) / band);
    for (int64_t j = 0; j < std::ssize(sums); ++j) {
      Words operands = address(place, subgroup_.var / grid.x * side_ + row,
                               (subgroup_.var % grid.x + j * grid.x) * side_);
      operands.insert(operands.begin() + 1, builder_.value(spv::OpLoad, type, {sums[j]}));
      builder_.statement(spv::OpCooperativeMatrixStoreKHR, operands);
    }
  }
}

void MatrixEmitter::emit(const loop::Stmt& tile) {
  const loop::TileParts parts = loop::parts_of_tile(tile);
  exprs_.scoped([&] {
    exprs_.define_loop(subgroup_, builder_.builtin(spv::BuiltInSubgroupId));
    switch (tile.as<loop::Tile>()->op) {
      case TileOp::Fill:
        for (const Words& row : sums_.at(parts.store.target.buffer()).variables) {
          const Id type = matrix_type(DType::F32, spv::CooperativeMatrixUseMatrixAccumulatorKHR);
          for (const Id sum : row)
            builder_.statement(spv::OpStore,
                               {sum, builder_.constant(spv::OpConstantComposite, type,
                                                       {exprs_.emit(parts.store.value)})});
        }
        return;
      case TileOp::Load:
        if (parts.store.target.type() == DType::F32)
          fail("the sums of cooperative matrices must stay in registers");
        sources_[parts.store.target.buffer()] = locate(parts.store.value, parts.axes);
        return;
      case TileOp::MultiplyAdd:
        return multiply_add(buffers_read(parts.store.value), sums_.at(parts.store.target.buffer()));
      case TileOp::Store: return store(parts);
    }
  });
}

}  // namespace weft::spirv
