/// Tiles for a GPU's contractions.
#include <bit>
#include <map>

#include "base/support.h"
#include "target/gpu.h"

namespace weft {
namespace {

constexpr int64_t kMostSplits = 16;

int64_t units_of(const GpuCapabilities& gpu) { return std::max<int64_t>(gpu["shaderSMCount"], 32); }

/// A power of two up to `most`, or half that if it wastes much less.
int64_t tile_side(int64_t extent, int64_t most) {
  const int64_t side = std::min<int64_t>(most, std::bit_ceil<uint64_t>(extent));
  return side > 16 && round_up(extent, side / 2) * 5 <= round_up(extent, side) * 4 ? side / 2
                                                                                   : side;
}

int64_t workgroups_for(const ContractionSize& size, const TileShape& tile) {
  return size.batch * ceil_div(size.extents.m, tile.m) * ceil_div(size.extents.n, tile.n);
}

/// Too few workgroups leave the device idle, so they divide the reduction as well.
ContractionPlan plain_plan(const ContractionSize& size, const TileShape& tile, int64_t enough) {
  constexpr int64_t kLeastDepth = 96;
  const int64_t steps =
      size.may_split && size.extents.m > kGpuFewRows && size.last_depth % tile.k == 0
          ? size.last_depth / tile.k
          : 1;
  int64_t splits = 1;
  for (int64_t parts = 2;
       parts <= std::min(steps, kMostSplits) && parts * workgroups_for(size, tile) <= enough &&
       size.extents.k / parts >= kLeastDepth;
       ++parts) {
    if (steps % parts == 0) splits = parts;
  }
  return {tile, OperandFormat::Plain, splits};
}

std::vector<ContractionPlan> plain_plans(const GpuCapabilities& gpu, const ContractionSize& size) {
  const auto [m, n, k] = size.extents;
  TileShape tile{tile_side(m, 32), std::max(tile_side(n, 64), kGpuVector), 0};
  tile.k = std::max(tile_side(size.last_depth, size_of(size.type) > 4 ? 8 : 16), kGpuVector);
  // A taller tile loads less for each product, and pays once the device is full anyway.
  const int64_t enough = 8 * units_of(gpu);
  const auto may_grow = [&] { return tile.m >= 32 && tile.m < most_threads(gpu) / 2; };
  while (may_grow() && m >= 4 * tile.m && workgroups_for(size, tile) >= 2 * enough) tile.m *= 2;

  std::vector<TileShape> tiles = {tile};
  if (may_grow()) tiles.push_back({2 * tile.m, tile.n, tile.k});
  if (tile.m >= 16) tiles.push_back({tile.m / 2, tile.n, tile.k});
  if (tile.n >= 32) tiles.push_back({tile.m, tile.n / 2, tile.k});
  std::vector<ContractionPlan> plans;
  for (const int64_t wanted : {enough, enough / 2, enough / 8}) {
    for (const TileShape& candidate : tiles)
      append_unique(plans, plain_plan(size, candidate, wanted));
  }
  return plans;
}

/// Roughly how many cycles a plan for cooperative matrices takes. A step waits for its loads,
/// unless the other workgroups on its multiprocessor fill that time.
double matrix_cycles(const GpuCapabilities& gpu, const ContractionSize& size,
                     const ContractionPlan& plan) {
  constexpr double kBytesPerCycle = 18;
  constexpr double kProductsPerCycle = 1600;
  constexpr double kLatency = 500;
  constexpr double kDispatch = 3000;
  const auto real = [](int64_t value) { return static_cast<double>(value); };
  const auto [m, n, k] = plan.tile;
  const bool splits = plan.format == OperandFormat::SplitFloat;
  const double loads = real(k * (m * (size.of_halves ? 2
                                      : splits       ? 4
                                                     : 3) +
                                 n * (splits ? 4 : 2))) /
                       kBytesPerCycle;
  const double products = real(m * n * k * (splits ? 3 : 1)) / kProductsPerCycle +
                          real((m + n) * k * (splits ? 12 : 3)) / 128;
  const double step = std::max(loads, products);
  const int64_t each = ceil_div(workgroups_for(size, plan.tile) * plan.splits, units_of(gpu));
  const int64_t resident = std::clamp<int64_t>(32768 / (m * n + 4096), 1, 4);
  const double steps = real(ceil_div(size.extents.k, k) / plan.splits);
  const double sums = real(m * n * 4) / kBytesPerCycle;
  const double waves = real(ceil_div(each, resident));
  const double own = std::max(real(each) * (steps * step + sums),
                              waves * (steps * (kLatency + products) + sums + 2 * kLatency));
  return own + (plan.splits > 1 ? kDispatch + real(each) * sums : 0);
}

std::vector<ContractionPlan> matrix_plans(const GpuCapabilities& gpu, const ContractionSize& size,
                                          OperandFormat format) {
  const int64_t width = ContractionPlan{{}, format}.operand_bytes();
  const int64_t side =
      matrix_side(gpu, format == OperandFormat::SplitFloat ? DType::BF16 : DType::F16);
  std::multimap<double, ContractionPlan> plans;
  for (int64_t m = 32; m <= 256 && m < 2 * std::max<int64_t>(size.extents.m, 17); m *= 2) {
    for (int64_t n = 32; n <= 128 && n < 2 * std::max<int64_t>(size.extents.n, 17); n *= 2) {
      for (int64_t k = 32; k <= 128 && k < 2 * std::max<int64_t>(size.extents.k, 17); k *= 2) {
        const TileShape tile{m, n, k};
        const int64_t right = std::max(k * (n + 8), size.by_weights ? 0 : n * (k + 8)) * width;
        const int64_t left = std::max(m * (k + 8), k * (m + 8)) * width;
        const int64_t sums = rows_per_round(gpu, tile, k * (n + 8) * width) * (n + 4) * 4;
        const bool fits =
            std::max(left, sums) + right <= gpu["maxComputeSharedMemorySize"] &&
            subgroups_for(tile) * gpu["subgroupSize"] <= gpu["maxComputeWorkGroupInvocations"];
        // A step is straight code, so small matrices or subgroups call for a small tile.
        const bool is_short = m * n * k / (side * side * side) <= 64 * subgroups_for(tile);
        const int64_t steps = size.may_split ? ceil_div(size.extents.k, k) : 1;
        for (int64_t splits = 1; fits && is_short && splits <= std::min(steps, kMostSplits);
             ++splits) {
          const ContractionPlan plan{tile, format, splits};
          if (steps % splits == 0) plans.emplace(matrix_cycles(gpu, size, plan), plan);
        }
      }
    }
  }
  return mapped(plans, [](const auto& entry) { return entry.second; });
}

}  // namespace

int64_t matrix_side(const GpuCapabilities& gpu, DType type) {
  for (const int64_t side : {16, 8}) {
    if (gpu.has(matrix_capability(type, side, gpu["subgroupSize"]))) return side;
  }
  return 0;
}

int64_t subgroups_for(const TileShape& tile) {
  return tile.m * tile.n >= 32 * int64_t{64} && (tile.m + tile.n) * tile.k >= 96 * 64 ? 8 : 4;
}

int64_t rows_per_round(const GpuCapabilities& gpu, const TileShape& tile, int64_t right_bytes) {
  int64_t rows = std::min<int64_t>(tile.m, 64);
  while (rows > 32 && rows * (tile.n + 4) * 4 + right_bytes > gpu["maxComputeSharedMemorySize"])
    rows /= 2;
  return rows;
}

std::optional<std::array<TileShape, 2>> plan_gpu_attention(const GpuCapabilities& gpu,
                                                           const ContractionSize& scores,
                                                           const ContractionSize& values) {
  constexpr int64_t kMostFragments = 16;  // Across a tile, for the registers' sake.
  constexpr int64_t kStatisticsBytes = 3584;
  const int64_t side = matrix_side(gpu, scores.type);
  const int64_t width = scores.type == DType::BF16 ? 4 : 2;
  if (side == 0 || values.type != scores.type ||
      std::min({scores.extents.m, scores.extents.n, values.extents.n}) < 1)
    return std::nullopt;
  // Taller tiles read the keys and values less often, and leave fewer workgroups.
  const int64_t m =
      workgroups_for(scores, {side, scores.extents.n}) > units_of(gpu) ? 2 * side : side;
  const int64_t columns = kAttentionSubgroups * side;
  const auto staged = [&](int64_t length, int64_t depth) {
    return std::max(length * (depth + 8), depth * (length + 8)) * width;
  };
  for (const auto& [first_k, second_k] :
       {std::pair<int64_t, int64_t>(64, 128), {64, 64}, {32, 64}, {32, 32}}) {
    const TileShape first{m, round_up(scores.extents.n, columns),
                          std::min(first_k, scores.last_depth)};
    const TileShape second{m, round_up(values.extents.n, columns),
                           std::min(second_k, values.last_depth)};
    const int64_t widest = std::max(first.n, second.n);
    // The keys, the scores and the results follow one another in one piece of memory.
    const int64_t bytes = std::max(staged(first.n, first.k), m * (widest + 4) * 4) +
                          staged(m, first.k) + staged(m, second.k) + staged(second.n, second.k) +
                          kStatisticsBytes;
    if (bytes <= gpu["maxComputeSharedMemorySize"] && widest <= kMostFragments * side)
      return std::array{first, second};
  }
  return std::nullopt;
}

std::vector<ContractionPlan> plan_gpu_contraction(const GpuCapabilities& gpu, Precision precision,
                                                  const ContractionSize& size) {
  const auto [m, n, k] = size.extents;
  std::vector<ContractionPlan> plans;
  if (size.type == DType::F32 && size.may_convert && m >= 16 && n >= 32 && k >= 64) {
    if ((precision == Precision::Fast || size.of_halves) && matrix_side(gpu, DType::F16) > 0) {
      plans = matrix_plans(gpu, size, OperandFormat::Float16);
    } else if (precision != Precision::Exact && matrix_side(gpu, DType::BF16) > 0) {
      plans = matrix_plans(gpu, size, OperandFormat::SplitFloat);
    }
  }
  // Plain plans come early among those that tuning tries, since a small product may gain nothing.
  const std::vector<ContractionPlan> plain = plain_plans(gpu, size);
  if (plans.size() > 4) plans.insert(plans.begin() + 4, plain.front());
  for (const ContractionPlan& plan : plain) append_unique(plans, plan);
  return plans;
}

}  // namespace weft
