#include "schedule/rules/cpu_stages.h"

#include "arith/math.h"

namespace weft::schedule {
int64_t lanes_for(const Schedule& schedule, const Buffer& block, const Loop& loop,
                  const Target& target) {
  constexpr int64_t kLongChain = 10;
  const int64_t lanes = target.lanes(block.type());
  if (chain_length(expand_math(schedule.formula(block).value)) < kLongChain) return lanes;
  const int64_t size = schedule.size(loop);
  return size >= 32 * lanes                             ? 4 * lanes
         : size >= 8 * lanes || size % (2 * lanes) == 0 ? 2 * lanes
                                                        : lanes;
}

std::vector<Loop> vectorize_map(Schedule& schedule, const Buffer& block, const Target& target) {
  const Formula formula = schedule.formula(block);
  const std::vector<Axis>& axes = formula.axes;
  std::vector<Loop> outer = schedule.loops(block);
  size_t first = axes.size() - 1;
  while (first > 0 && formula.walks_as_one(axes[first - 1], axes[first])) --first;
  const Loop row = schedule.fuse({outer.begin() + static_cast<ptrdiff_t>(first), outer.end()});
  outer.resize(first);

  // A long row is work for several threads.
  constexpr int64_t kRowPiece = 4096;
  Loop piece = row;
  if (schedule.size(row) > kRowPiece || !schedule.extent(row).as_integer()) {
    const SplitLoops pieces = schedule.split(row, kRowPiece);
    outer.push_back(pieces.outer);
    piece = pieces.inner;
  }
  const auto [vectors, lanes] = schedule.split(piece, lanes_for(schedule, block, piece, target));

  std::vector<Loop> inner = {vectors};
  std::vector<Loop> unrolled;
  int64_t copies = 1;
  const std::vector<Expr> loads = collect(formula.value, Op::Load);
  for (size_t axis = first; axis-- > 0;) {
    const auto has_stride = [&](const Axis& along, int stride) {
      return [&, stride](const Expr& load) { return formula.stride(load, along) == Expr(stride); };
    };
    const auto transposes = [&](const Expr& load) {
      return has_stride(axes[axis], 1)(load) && !has_stride(axes.back(), 0)(load);
    };
    const Loop loop = outer[axis];
    constexpr int64_t kMostCopies = 36;
    const int64_t extent = axes[axis].extent.as_integer().value_or(INT32_MAX);
    if (extent <= 6 && copies * extent <= kMostCopies &&
        std::ranges::all_of(loads, has_stride(axes[axis], 0))) {
      unrolled.push_back(loop);  // All iterations work on the same elements.
      copies *= extent;
    } else if (inner.size() == 1 && std::ranges::any_of(loads, transposes)) {
      inner.push_back(loop);  // Finish the cache lines that a gather has brought in.
    } else {
      continue;
    }
    std::erase(outer, loop);
  }
  schedule.reorder(concatenated(concatenated(outer, inner), unrolled));
  for (const Loop& loop : unrolled) schedule.unroll(loop);
  schedule.vectorize(lanes);
  return outer;
}

TileLoops split_into_tiles(Schedule& schedule, const Buffer& block, const Loop& rows) {
  const Formula formula = schedule.formula(block);
  const TileShape tile = formula.tile.value_or(TileShape{});
  const size_t rank = formula.axes.size();
  const SplitLoops m = schedule.split(rows, tile.m);
  const SplitLoops n = schedule.split(schedule.loop_of(block, rank - 1), tile.n);
  const SplitLoops k =
      schedule.split(schedule.loop_of(block, formula.all_axes().size() - 1), tile.k);
  std::vector<Loop> steps = loops_inside(schedule, block, n.inner);
  steps.pop_back();
  schedule.reorder(
      concatenated(concatenated({n.outer, m.outer}, steps), {m.inner, n.inner, k.inner}));

  // Short innermost steps are kernel taps, or the terms of a split product.
  constexpr int64_t kShortReduction = 4;
  while (!steps.empty() && schedule.extent(steps.back()) == 1) steps.pop_back();
  if (steps.size() > 1 && schedule.is_short(steps.back()) &&
      schedule.size(steps.back()) <= kShortReduction)
    schedule.unroll(steps.back());
  return {n.outer, m.outer};
}

void vectorize_epilogue(Schedule& schedule, const Buffer& epilogue, const Loop& loop,
                        const Target& target) {
  const Formula formula = schedule.formula(epilogue);
  const Loop columns = schedule.loop_of(epilogue, epilogue.rank() - 1);
  const Loop lanes = schedule.split(columns, lanes_for(schedule, epilogue, columns, target)).inner;
  std::vector<Loop> inner = loops_inside(schedule, epilogue, loop);
  inner.pop_back();
  // Both halves of a split float come from one evaluation.
  for (size_t axis = 0; axis < formula.axes.size(); ++axis) {
    if (!is_half(formula, axis)) continue;
    const Loop half = schedule.loop_of(epilogue, axis);
    if (std::erase(inner, half) == 0) continue;
    schedule.reorder(concatenated(inner, {half}));
    schedule.unroll(half);
  }
  schedule.vectorize(lanes);
  constexpr int64_t kMostNodes = 800;
  int64_t nodes = node_count(expand_math(formula.value));
  for (int64_t copies = 1; !inner.empty(); inner.pop_back()) {
    copies *= schedule.size(inner.back());
    if (copies > target.vector_registers || copies * nodes > kMostNodes) break;
    if (schedule.is_short(inner.back())) schedule.unroll(inner.back());
  }
}

void vectorize_staging(Schedule& schedule, const Buffer& tiles, size_t operand, const Loop& loop,
                       const Target& target) {
  std::vector<Loop> own = loops_inside(schedule, tiles, loop);
  const auto [vectors, lanes] =
      schedule.split(own.back(), lanes_for(schedule, tiles, own.back(), target));
  own.pop_back();
  // On the left, follow the source's rows. Two halves or two nibbles come from one load.
  if (operand == 0 && !own.empty()) std::rotate(own.begin(), own.end() - 1, own.end());
  std::vector<Loop> unrolled = {vectors};
  if (!own.empty() && schedule.extent(own.back()) == 2) {
    unrolled.push_back(own.back());
    own.pop_back();
  }
  schedule.reorder(concatenated(concatenated(own, unrolled), {lanes}));
  for (const Loop& inner : unrolled) {
    if (schedule.is_short(inner) && schedule.size(inner) <= 4) schedule.unroll(inner);
  }
  schedule.vectorize(lanes);
}

void finish_tiles(Schedule& schedule, const Stage& stage, const Loop& loop, const Target& target) {
  if (stage.epilogue) {
    schedule.compute_at(stage.epilogue, loop);
    vectorize_epilogue(schedule, stage.epilogue, loop, target);
  }
  schedule.tensorize(stage.block);
}

void run_in_parallel(Schedule& schedule, const std::vector<Loop>& loops, int64_t work) {
  // With fewer elements than this, waking other threads costs more than they save.
  constexpr int64_t kLeastParallelWork = 8192;
  if (!loops.empty() && work >= kLeastParallelWork) schedule.parallel(schedule.fuse(loops));
}

bool stages_left(const Formula& formula, const Target& target) {
  const TileShape tile = formula.tile.value_or(TileShape{});
  const Expr& left = without_cast(formula.value.arg(0));
  const Axis& rows = formula.axes[formula.row_axis()];
  if (!is_matrix_tile(target, tile)) return false;
  if (!left.is(Op::Load)) return true;
  const bool is_packed = left.args().back() == formula.reduce_axes.back().var &&
                         left.buffer().shape().back() == tile.k;
  const bool is_tiled = contains(left.args(), rows.var % tile.m);
  const bool lies_evenly =
      formula.stride(left, rows) && formula.stride(left, formula.reduce_axes.back()) == Expr(1);
  return !(is_packed && is_tiled) && !(lies_evenly && simplify(rows.extent % tile.m) == 0);
}

}  // namespace weft::schedule
