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
  int64_t stored_rows = 0;
  loop::walk(kernel.body, [&](const loop::Stmt& stmt) {
    if (stmt.as<loop::Tile>() == nullptr) return;
    const auto [axes, store] = loop::parts_of_tile(stmt);
    const auto extents =
        mapped(axes, [](const Axis& axis) { return axis.extent.value().integer(); });
    if (stmt.as<loop::Tile>()->op == TileOp::Store) stored_rows = extents[0];
    if (stmt.as<loop::Tile>()->op != TileOp::MultiplyAdd) return;
    const DType type = buffers_read(store.value).front().type();
    shape_ = {extents[2], extents[1], extents[0]};
    side_ = matrix_side(gpu, type);
    builder.require(matrix_capability(type, side_, gpu["subgroupSize"]), 1);
  });
  if (side_ == 0) return;
  const Dim3 threads = loop::workgroup_size(kernel);
  choose_grid(threads.volume() == threads.x && threads.x % gpu["subgroupSize"] == 0
                  ? threads.x / gpu["subgroupSize"]
                  : 0,
              stored_rows);
  sums_.assign(shape_.y / side_ / grid_.y, Words(shape_.x / side_ / grid_.x));
  for (Words& row : sums_) {
    for (Id& sum : row)
      sum = builder.variable(matrix_type(DType::F32, spv::CooperativeMatrixUseMatrixAccumulatorKHR),
                             spv::StorageClassFunction);
  }
}

/// The grid in which each subgroup loads the fewest fragments.
void MatrixEmitter::choose_grid(int64_t subgroups, int64_t stored_rows) {
  int64_t fewest = INT64_MAX;
  for (int64_t rows = 1; rows <= subgroups && shape_.z % side_ == 0; ++rows) {
    const int64_t columns = subgroups / rows;
    const int64_t loads = shape_.y / rows + shape_.x / columns;
    if (subgroups % rows != 0 || stored_rows % (rows * side_) != 0 ||
        shape_.x % (columns * side_) != 0 || loads >= fewest)
      continue;
    fewest = loads;
    grid_ = {columns, rows, 1};
  }
  if (fewest == INT64_MAX)
    fail("a tile of {} x {} does not divide among {} whole subgroups", shape_.y, shape_.x,
         subgroups);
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
  Id& loaded = fragments_[tile({row + place.start * shape_.volume(), column})];
  if (loaded == 0)
    loaded = builder_.value(spv::OpCooperativeMatrixLoadKHR, matrix_type(tile.type(), use),
                            address(place, row, column));
  return loaded;
}

void MatrixEmitter::multiply_add(const std::vector<Buffer>& tiles) {
  const Id type = matrix_type(DType::F32, spv::CooperativeMatrixUseMatrixAccumulatorKHR);
  for (int64_t k = 0; k < shape_.z; k += side_) {
    for (int64_t i = 0; i < std::ssize(sums_); ++i) {
      for (int64_t j = 0; j < std::ssize(sums_[i]); ++j) {
        const Id a = fragment(tiles[0], spv::CooperativeMatrixUseMatrixAKHR,
                              (subgroup_.var / grid_.x + i * grid_.y) * side_, k);
        const Id b = fragment(tiles[1], spv::CooperativeMatrixUseMatrixBKHR, k,
                              (subgroup_.var % grid_.x + j * grid_.x) * side_);
        const Id before = builder_.value(spv::OpLoad, type, {sums_[i][j]});
        builder_.statement(
            spv::OpStore,
            {sums_[i][j], builder_.value(spv::OpCooperativeMatrixMulAddKHR, type, {a, b, before})});
      }
    }
  }
}

/// Stores some whole rows of fragments.
void MatrixEmitter::store(const loop::TileParts& parts) {
  const Place place = locate(parts.store.target, parts.axes);
  const Expr source = collect(parts.store.value, Op::Load).front();
  const int64_t top = exprs_.facts()(source.arg(0) - parts.axes[0].var).as_integer().value_or(-1);
  const int64_t band = grid_.y * side_;
  if (top % band != 0) fail("the rows that a tile stores must be known");
  const Id type = matrix_type(DType::F32, spv::CooperativeMatrixUseMatrixAccumulatorKHR);
  for (int64_t row = 0; row < parts.axes[0].extent.as_integer(); row += band) {
    const Words& sums = sums_.at((top + row) / band);
    for (int64_t j = 0; j < std::ssize(sums); ++j) {
      Words operands = address(place, subgroup_.var / grid_.x * side_ + row,
                               (subgroup_.var % grid_.x + j * grid_.x) * side_);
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
        for (const Words& row : sums_) {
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
      case TileOp::MultiplyAdd: return multiply_add(buffers_read(parts.store.value));
      case TileOp::Store: return store(parts);
    }
  });
}

}  // namespace weft::spirv
