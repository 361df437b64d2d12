/// A 32 x 32 tile of sums is four registers, and each operand two:
///
///            right 6   right 7
///   left 4   sums 0    sums 1
///   left 5   sums 2    sums 3
#include <llvm/IR/IntrinsicsX86.h>

#include "codegen/llvm/emit.h"

namespace weft::llvm_codegen {
namespace {

namespace Intrinsic = llvm::Intrinsic;
using loop::TileOp;

constexpr int kRegisters = 8;
constexpr int kRows = 16;
constexpr int kRowBytes = 64;
constexpr int kFirstLeft = 4;
constexpr int kFirstRight = 6;

}  // namespace

AmxEmitter::AmxEmitter(Builder& builder, ExprEmitter& exprs, const loop::Kernel& kernel,
                       const Target& target)
    : builder_(builder), exprs_(exprs), inputs_(kernel.inputs) {
  loop::walk(kernel.body, [&](const loop::Stmt& stmt) {
    const auto* tile = stmt.as<loop::Tile>();
    if (tile == nullptr || tile->op != TileOp::MultiplyAdd) return;
    const loop::TileParts parts = loop::parts_of_tile(stmt);
    std::vector<Buffer> tiles = buffers_read(parts.store.value);
    std::ranges::stable_partition(
        tiles, [&](const Buffer& read) { return read != parts.store.target.buffer(); });
    const std::vector<DType> types = mapped(tiles, &Buffer::type);
    const bool has_instruction = types == std::vector{DType::BF16, DType::BF16, DType::F32} ||
                                 types == std::vector{DType::U8, DType::I8, DType::I32};
    if (!target.has("amx-tile") || !has_instruction ||
        extents_of(parts.axes) != Shape{kRowBytes / size_of(types[0]), 2 * kRows, 2 * kRows}) {
      fail("the target has no instruction for the tiles of kernel @{}", kernel.name);
    }
    roles_.insert({{tiles[0], Role::Left}, {tiles[1], Role::Right}, {tiles[2], Role::Sums}});
  });
}

void AmxEmitter::begin() {
  if (roles_.empty()) return;
  std::string configuration(64, '\0');
  configuration[0] = 1;  // The palette.
  for (int tile = 0; tile < kRegisters; ++tile) {
    configuration[16 + 2 * tile] = kRowBytes;
    configuration[48 + tile] = kRows;
  }
  builder_.CreateIntrinsic(Intrinsic::x86_ldtilecfg,
                           {builder_.CreateGlobalString(configuration, "tile_configuration")});
}

void AmxEmitter::end() {
  if (!roles_.empty()) builder_.CreateIntrinsic(Intrinsic::x86_tilerelease, {});
}

void AmxEmitter::expect_products(int64_t count) { products_to_come_ = count * kFirstLeft; }

void AmxEmitter::interleave(std::function<void()> filler) {
  products_to_come_ > 0 ? fillers_.push_back(std::move(filler)) : filler();
}

/// Where each register of a tile lies in memory. Refuses a layout that the instructions cannot
/// read.
std::vector<AmxEmitter::Transfer> AmxEmitter::transfers(Role role, const loop::TileParts& parts,
                                                        const Expr& access) {
  if (!access.is(Op::Load) || parts.axes.size() != 2) fail("an AMX tile must be a plain copy");
  Simplifier& simplify = exprs_.facts();
  for (const Axis& axis : parts.axes) simplify.bind(axis);
  const Expr& row = parts.axes[0].var;
  const Expr& column = parts.axes[1].var;
  const auto offset_at = [&](int at_row, int at_column) {
    return simplify(substitute(offset_of(access), {{row, at_row}, {column, at_column}}));
  };
  // A row of the right operand's register interleaves the rows of the tile that fill a word.
  const int pair = role == Role::Right ? 4 / static_cast<int>(size_of(access.type())) : 1;
  const Expr stride = simplify(offset_at(pair, 0) - offset_at(0, 0));
  if (!simplify.proves(eq(offset_of(access),
                          offset_at(0, 0) + row / pair * stride + column * pair + row % pair))) {
    fail("%{} is not laid out as AMX needs", access.buffer().name());
  }
  // The schedules keep a staged left operand, or else the right one, while the other goes past.
  if (role == Role::Left) left_is_staged_ = !contains(inputs_, access.buffer());
  const bool streams = role == (left_is_staged_ ? Role::Right : Role::Left);
  std::vector<Transfer> result;
  for (int down = 0; down < (role == Role::Right ? 1 : 2); ++down) {
    for (int across = 0; across < (role == Role::Left ? 1 : 2); ++across) {
      result.push_back({exprs_.address(access.buffer(), offset_at(down * kRows, across * kRows)),
                        exprs_.emit(stride * size_of(access.type())), streams});
    }
  }
  return result;
}

void AmxEmitter::load_if_pending(int tile) {
  if (const auto load = pending_.extract(tile)) {
    builder_.CreateIntrinsic(
        load.mapped().streams ? Intrinsic::x86_tileloaddt164 : Intrinsic::x86_tileloadd64,
        {builder_.getInt8(tile), load.mapped().address, load.mapped().stride});
  }
}

void AmxEmitter::emit(const loop::Stmt& tile) {
  const loop::TileParts parts = loop::parts_of_tile(tile);
  const TileOp op = tile.as<loop::Tile>()->op;
  if (op == TileOp::Load) {
    const Role role = roles_.at(parts.store.target.buffer());
    int number = std::array{0, kFirstLeft, kFirstRight}[static_cast<size_t>(role)];
    for (const Transfer& transfer : transfers(role, parts, parts.store.value)) {
      pending_[number] = transfer;
      if (role == Role::Sums) load_if_pending(number);
      ++number;
    }
    return;
  }
  const auto stores = op == TileOp::Store ? transfers(Role::Sums, parts, parts.store.target)
                                          : std::vector<Transfer>();
  for (int sums = 0; sums < kFirstLeft; ++sums) {
    llvm::Value* number = builder_.getInt8(sums);
    if (op == TileOp::Fill) {
      builder_.CreateIntrinsic(Intrinsic::x86_tilezero, {number});
    } else if (op == TileOp::Store) {
      builder_.CreateIntrinsic(Intrinsic::x86_tilestored64,
                               {number, stores[sums].address, stores[sums].stride});
    } else {
      const int left = kFirstLeft + sums / 2;
      const int right = kFirstRight + sums % 2;
      load_if_pending(left);
      load_if_pending(right);
      builder_.CreateIntrinsic(
          is_float(parts.store.value.type()) ? Intrinsic::x86_tdpbf16ps : Intrinsic::x86_tdpbusd,
          {number, builder_.getInt8(left), builder_.getInt8(right)});
      for (int64_t due = ceil_div(std::ssize(fillers_), products_to_come_--); due > 0; --due) {
        fillers_.front()();
        fillers_.pop_front();
      }
    }
  }
}

}  // namespace weft::llvm_codegen
