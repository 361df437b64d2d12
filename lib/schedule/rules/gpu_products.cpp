#include "schedule/rules/gpu_products.h"

#include <numeric>
#include <ranges>

#include "arith/math.h"
#include "arith/visit.h"
#include "schedule/rules/stages.h"

namespace weft::schedule {
namespace {

using loop::LoopKind;
using loop::Scope;

/// The axis of a copy along which its source is contiguous, or else its last.
size_t contiguous_axis(const Formula& copy) {
  const std::vector<Expr> loads = collect(copy.value, Op::Load);
  size_t along = copy.axes.size() - 1;
  for (size_t axis = 0; axis < copy.axes.size() && !loads.empty(); ++axis) {
    if (copy.axes[axis].extent != 1 && copy.stride(loads.back(), copy.axes[axis]) == Expr(1))
      along = axis;
  }
  return along;
}

/// Spreads the last of `own` in vectors over the threads, and returns the loop over the rounds that
/// this takes. Each thread also runs the loops in `together`.
Loop spread(Schedule& schedule, std::vector<Loop> own, const std::vector<Loop>& together,
            DType type, int64_t threads) {
  const auto [vectors, lanes] =
      schedule.split(own.back(), size_of(type) == 2 ? 2 * kGpuVector : kGpuVector);
  own.back() = vectors;
  schedule.reorder(concatenated(concatenated(own, together), {lanes}));
  const auto [rounds, thread] = schedule.split(schedule.fuse(own), threads);
  if (!uses(schedule.extent(thread), rounds)) schedule.reorder({thread, rounds});
  schedule.vectorize(lanes);
  for (const Loop& loop : together) schedule.unroll(loop);
  schedule.bind(thread, LoopKind::Thread);
  return rounds;
}

/// Has all threads fill a tile of shared memory, in vectors along the given axis.
void fill_tile(Schedule& schedule, const Buffer& tile, size_t along, int64_t threads) {
  const Formula copy = schedule.formula(tile);
  std::vector<Loop> own;
  std::vector<Loop> halves;
  for (size_t axis = 0; axis < tile.rank(); ++axis) {
    if (axis != along) (is_half(copy, axis) ? halves : own).push_back(schedule.loop_of(tile, axis));
  }

  schedule.unroll(spread(schedule, concatenated(own, {schedule.loop_of(tile, along)}), halves,
                         tile.type(), threads));
}

/// Stores a block with one axis moved to the end.
Buffer with_last(Schedule& schedule, const Buffer& block, size_t last) {
  std::vector<size_t> order(block.rank());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_partition(order, [&](size_t axis) { return axis != last; });
  return schedule.transform_layout(block, order);
}

/// A matrix product or convolution. At each step a workgroup stages a tile of both operands in
/// shared memory, and adds to the sums in its registers while the next tiles are on their way.
class Product {
 public:
  Product(Schedule& schedule, const GpuCapabilities& gpu, const Stage& stage, const TileShape& tile)
      : schedule_(schedule),
        gpu_(gpu),
        formula_(schedule.formula(stage.block)),
        tile_(tile),
        sums_(stage.block),
        epilogue_(stage.epilogue),
        row_axis_(formula_.row_axis()),
        column_axis_(formula_.axes.size() - 1) {}

  void run() {
    const DType type = without_cast(formula_.value.arg(0)).type();
    const int64_t side =
        type == without_cast(formula_.value.arg(1)).type() ? matrix_side(gpu_, type) : 0;
    if (formula_.axes[row_axis_].extent.as_integer().value_or(INT64_MAX) <= kGpuFewRows)
      return by_columns();
    const bool cooperates = side > 0 && std::min({tile_.m, tile_.n, tile_.k}) >= 2 * side;
    if (cooperates) {
      pad(tile_.m, tile_.n, tile_.k);
      split_into_tiles(has_terms() ? 1 : 0);
      by_matrices(subgroups_for(tile_) * gpu_["subgroupSize"], {0, 1});
    } else {
      by_threads();
    }
  }

  /// As the second product of attention. `between` places the blocks before it at the given loop.
  /// The reduction is padded to `length`, so that it asks for whole tiles of the first.
  void run_after(const std::function<void(const Loop&)>& between, int64_t length, int64_t threads) {
    pad(tile_.m, tile_.n, tile_.k,
        ceil_div(length, typical_size(formula_.reduce_axes.back().extent)));
    split_into_tiles(has_terms() ? 1 : 0);
    between(grid_.back());
    // The values come first, so that they can be fetched ahead.
    by_matrices(threads, {1, 0});
  }

  /// As the first, which is padded, lies within `outer` and leaves its sums in shared memory.
  void run_within(const Loop& outer, int64_t threads) {
    split_into_tiles(has_terms() ? 1 : 0, outer);
    stage_operands(threads, {0, 1});
    schedule_.tensorize(sums_);
    schedule_.pipeline(step_);
  }

 private:
  void pad(int64_t rows, int64_t columns, int64_t depth, int64_t steps = 1) {
    std::vector<int64_t> multiples(formula_.all_axes().size(), 1);
    multiples[column_axis_ + 1] = steps;
    multiples[row_axis_] = rows;
    multiples[column_axis_] = columns;
    multiples.back() = depth;
    sums_ = schedule_.pad(sums_, multiples);
  }

  /// Orders the loops as the grid, the steps, `within` more of the reduction, and one tile.
  void split_into_tiles(ptrdiff_t within, const Loop& outer = {}) {
    const std::vector<Loop> loops =
        outer ? loops_inside(schedule_, sums_, outer) : schedule_.loops(sums_);
    m_ = schedule_.split(loops[row_axis_], tile_.m);
    n_ = schedule_.split(loops[column_axis_], tile_.n);
    k_ = schedule_.split(loops.back(), tile_.k);
    grid_.assign(loops.begin(), loops.begin() + static_cast<ptrdiff_t>(column_axis_));
    std::erase(grid_, loops[row_axis_]);
    // Workgroups that run together share the smaller operand's tiles, and read the larger once.
    const bool is_tall = schedule_.size(m_.outer) * tile_.m > schedule_.size(n_.outer) * tile_.n;
    grid_ = concatenated(
        grid_, is_tall ? std::vector{m_.outer, n_.outer} : std::vector{n_.outer, m_.outer});
    const auto steps = concatenated<Loop>(
        {loops.begin() + std::ssize(formula_.axes), loops.end() - 1 - within}, {k_.outer});
    const std::vector<Loop> terms(loops.end() - 1 - within, loops.end() - 1);
    schedule_.reorder(concatenated(concatenated(concatenated(grid_, steps), terms),
                                   {m_.inner, n_.inner, k_.inner}));
    if (epilogue_) schedule_.compute_at(epilogue_, grid_.back());
    step_ = schedule_.fuse(steps);
    for (const Loop& term : terms) schedule_.unroll(term);
  }

  /// Gives each thread some rows by one vector of the tile, for all of `steps`.
  void spread_tile(const Loop& rows, const Loop& columns, const std::vector<Loop>& steps,
                   int64_t rows_each) {
    const SplitLoops m = schedule_.split(rows, rows_each);
    const SplitLoops n = schedule_.split(columns, kGpuVector);
    schedule_.reorder(concatenated(concatenated({m.outer, n.outer}, steps), {m.inner, n.inner}));
    schedule_.vectorize(n.inner);
    for (const Loop& loop : concatenated(steps, {m.inner})) schedule_.unroll(loop);
    schedule_.bind(schedule_.fuse({m.outer, n.outer}), LoopKind::Thread);
  }

  void by_threads() {
    pad(tile_.m, tile_.n, tile_.k);
    const Buffer left = schedule_.cache_read(sums_, 0, Scope::Shared);
    Buffer right = schedule_.cache_read(sums_, 1, Scope::Shared);
    // The columns go last, behind the reduction, so that a thread's four are one vector.
    right = with_last(schedule_, right,
                      index_of(loads_of(schedule_.formula(sums_).value, right).front().args(),
                               formula_.axes.back().var));
    split_into_tiles(0);
    const int64_t vectors = tile_.m * tile_.n / kGpuVector;
    const int64_t rows_each =
        std::max(vectors / most_threads(gpu_),
                 std::clamp<int64_t>(vectors / 64, 1, std::min<int64_t>(tile_.m, 4)));
    for (const Buffer& operand : {left, right}) {
      schedule_.compute_at(operand, step_);
      if (operand.rank() > 0)
        fill_tile(schedule_, operand, contiguous_axis(schedule_.formula(operand)),
                  std::max<int64_t>(vectors / rows_each, 64));
    }
    spread_tile(m_.inner, n_.inner, {k_.inner}, rows_each);
    spread_tile(schedule_.loop_of(epilogue_, row_axis_), schedule_.loop_of(epilogue_, column_axis_),
                {}, rows_each);
    finish();
  }

  /// Whether each step sums the three terms of a split product.
  bool has_terms() const {
    const std::vector<Axis>& reduction = formula_.reduce_axes;
    return reduction.size() == 3 && uses(formula_.value, min(reduction[1].var, 1)) &&
           reduction[1].extent == 3;
  }

  void stage_operands(int64_t threads, const std::array<size_t, 2>& order) {
    for (const size_t operand : order) {
      Buffer staged = schedule_.stage_tiles(sums_, operand, step_);
      schedule_.set_scope(staged, Scope::Shared);
      // A matrix loads from either layout, so the tile has that of its source.
      if (contiguous_axis(schedule_.formula(staged)) == staged.rank() - 2)
        staged = with_last(schedule_, staged, staged.rank() - 2);
      fill_tile(schedule_, staged, staged.rank() - 1, threads);
    }
    schedule_.set_scope(sums_, Scope::Shared);
  }

  /// Cooperative matrices hide their elements, so the sums reach the epilogue through shared
  /// memory.
  void by_matrices(int64_t threads, const std::array<size_t, 2>& order) {
    stage_operands(threads, order);
    const int64_t rows =
        rows_per_round(gpu_, tile_, tile_.k * (tile_.n + 8) * (has_terms() ? 4 : 2));
    const Loop columns = schedule_.loop_of(epilogue_, column_axis_);
    const auto [rounds, row] = schedule_.split(schedule_.loop_of(epilogue_, row_axis_), rows);
    std::vector<Loop> rest = loops_inside(schedule_, epilogue_, grid_.back());
    std::erase(rest, rounds);
    schedule_.reorder(concatenated({rounds}, rest));
    schedule_.tensorize(sums_);
    if (rows < tile_.m) schedule_.store_tile_at(sums_, rounds);
    schedule_.unroll(rounds);
    const Loop turns = spread(schedule_, {row, columns}, {}, epilogue_.type(), threads);
    constexpr int64_t kShortEpilogue = 40;
    if (node_count(expand_math(schedule_.formula(epilogue_).value)) <= kShortEpilogue)
      schedule_.unroll(turns);
    finish();
  }

  void finish() {
    schedule_.pipeline(step_);
    schedule_.parallel(schedule_.fuse(grid_));
  }

  /// With hardly any rows nothing is read twice. A workgroup takes a few columns, and its threads
  /// divide the reduction.
  void by_columns() {
    constexpr int64_t kInFlight = 12;
    // Narrower columns make enough workgroups to occupy the device.
    const int64_t width = typical_count(formula_.axes) < 16 * gpu_["shaderSMCount"] ? 8 : 16;
    const int64_t depth = typical_size(formula_.reduce_axes.back().extent);
    const int64_t parts =
        std::min<int64_t>(most_threads(gpu_) * kGpuVector / width, std::bit_ceil<uint64_t>(depth));
    pad(1, width, 1);
    Buffer partial = schedule_.rfactor(sums_, parts);
    const Buffer own = schedule_.cache_write(partial);
    schedule_.set_scope(partial, Scope::Shared);
    schedule_.set_scope(sums_, Scope::Shared);
    grid_ = schedule_.loops(own);
    grid_.resize(column_axis_ + 1);
    grid_.back() = schedule_.split(grid_.back(), width).outer;
    for (const Buffer& block : {partial, sums_, epilogue_})
      schedule_.compute_at(block, grid_.back());
    for (const Buffer& block : {own, partial}) {
      std::vector<Loop> steps =
          loops_inside(schedule_, block, schedule_.loop_of(block, column_axis_ + 1));
      if (!steps.empty() && schedule_.size(steps.back()) > kInFlight &&
          simplify(schedule_.extent(steps.back()) % kInFlight) == 0) {
        const SplitLoops rounds = schedule_.split(steps.back(), kInFlight);
        steps.back() = rounds.outer;
        steps.push_back(rounds.inner);
      }
      const Loop part = schedule_.loop_of(block, column_axis_ + 1);
      const auto [vectors, lanes] =
          schedule_.split(schedule_.loop_of(block, column_axis_), kGpuVector);
      schedule_.reorder(concatenated(concatenated({part, vectors}, steps), {lanes}));
      schedule_.vectorize(lanes);
      if (!steps.empty() && schedule_.is_short(steps.back()) &&
          schedule_.size(steps.back()) <= 2 * kInFlight)
        schedule_.unroll(steps.back());
      schedule_.bind(schedule_.fuse({part, vectors}), LoopKind::Thread);
    }
    schedule_.unroll(schedule_.loops(sums_).back());
    for (const Buffer& block : {sums_, epilogue_})
      schedule_.bind(schedule_.loop_of(block, column_axis_), LoopKind::Thread);
    schedule_.parallel(schedule_.fuse(grid_));
  }

  Schedule& schedule_;
  const GpuCapabilities& gpu_;
  const Formula formula_;
  const TileShape tile_;
  Buffer sums_;
  const Buffer epilogue_;
  const size_t row_axis_;
  const size_t column_axis_;
  std::vector<Loop> grid_;
  Loop step_;
  SplitLoops m_;
  SplitLoops n_;
  SplitLoops k_;
};

}  // namespace

bool schedule_attention(Schedule& schedule, const GpuCapabilities& gpu) {
  std::vector<Buffer> products = schedule.blocks();
  std::erase_if(products, [&](const Buffer& block) { return !schedule.formula(block).tile; });
  if (products.size() != 2 || products.front() != schedule.blocks().front()) return false;
  const auto tile_of = [&](const Buffer& block) {
    return schedule.formula(block).tile.value_or(TileShape{});
  };
  const Stage values = products.back() == schedule.blocks().back()
                           ? Stage{schedule.cache_write(products.back()), products.back()}
                           : Stage{products.back(), schedule.blocks().back()};
  const TileShape tile = tile_of(products.front());
  const int64_t side =
      matrix_side(gpu, without_cast(schedule.formula(products.front()).value.arg(0)).type());
  if (side == 0) return false;
  const int64_t threads = tile.m / side * kAttentionSubgroups * gpu["subgroupSize"];
  const size_t rank = products.front().rank();

  // There is room for the scores and no other rows, so those are computed wherever they are read.
  std::vector<Buffer> partials;
  for (const Buffer& block : schedule.blocks()) {
    const Formula formula = schedule.formula(block);
    if (formula.tile || block == values.epilogue) continue;
    if (formula.is_map() && block.rank() == rank) schedule.compute_inline(block);
    if (!formula.is_map())
      partials.push_back(schedule.rfactor(block, std::max<int64_t>(threads / tile.m, 1)));
  }
  std::vector<int64_t> multiples(schedule.formula(products.front()).all_axes().size(), 1);
  multiples[schedule.formula(products.front()).row_axis()] = tile.m;
  multiples[rank - 1] = tile.n;
  const Buffer scores = schedule.pad(products.front(), multiples);
  std::vector<Buffer> before = schedule.blocks();
  before.resize(index_of(before, values.block));

  const auto place_before = [&](const Loop& workgroup) {
    for (const Buffer& block : before | std::views::reverse) schedule.compute_at(block, workgroup);
    for (const Buffer& block : before | std::views::drop(1)) {
      schedule.set_scope(block, Scope::Shared);
      const std::vector<Loop> own = loops_inside(schedule, block, workgroup);
      const auto steps = own.begin() + static_cast<ptrdiff_t>(block.rank());
      if (steps != own.end()) schedule.unroll(own.back());
      schedule.bind(schedule.fuse({own.begin(), steps}), LoopKind::Thread);
    }
    Product(schedule, gpu, {scores}, tile).run_within(workgroup, threads);
  };
  Product(schedule, gpu, values, tile_of(values.block)).run_after(place_before, tile.n, threads);
  return true;
}

bool schedule_product(Schedule& schedule, const GpuCapabilities& gpu) {
  const std::optional<TileShape> tile = schedule.formula(schedule.blocks().front()).tile;
  const auto stage = tile ? as_one_stage(schedule) : std::nullopt;
  if (tile && stage) Product(schedule, gpu, *stage, *tile).run();
  return stage.has_value();
}

}  // namespace weft::schedule
