#include "target/target.h"

#include <cmath>

#include "base/artifact.h"
#include "base/cpu_features.h"
#include "target/gpu.h"

namespace weft {
namespace {

constexpr TileShape kAmxTile{32, 32, 32};  // Two by two tile registers.
/// This machine's code with AMX's formats and rounding, for tests.
constexpr std::string_view kEmulatedAmx = "emulated-amx";

struct Profile {
  std::string name;
  std::vector<std::string> added_features;  // Beyond those of the profile before.
};

const std::vector<Profile>& x86_profiles() {
  static const std::vector<Profile> profiles = {
      {"x86-64", {}},
      {"x86-64-v3", {"avx2", "fma", "f16c", "bmi2"}},
      {"x86-64-v4", {"avx512f", "avx512vl", "avx512bw", "avx512dq"}},
      {"x86-64-vnni", {"avx512vnni"}},
      {"x86-64-amx", {"amx-tile", "amx-bf16", "amx-int8"}}};
  return profiles;
}

Target from_features(std::string architecture, std::vector<std::string> features) {
  Target target;
  if (contains(features, "avx2")) {
    target.vector_bytes = 32;
    target.cache_bytes = 512 << 10;
  }
  if (contains(features, "avx512f")) {
    target.vector_bytes = 64;
    target.vector_registers = 32;
    target.has_cheap_masks = true;
    target.cache_bytes = 1 << 20;
  }
  if (contains(features, "amx-bf16")) {
    target.cache_bytes = 2 << 20;
    target.matrix_tile = kAmxTile;
  }
  target.architecture = std::move(architecture);
  target.cpu_features = std::move(features);
  return target;
}

/// The tiles of vector registers, by the cycles in which they cover the product.
std::vector<TileShape> register_tiles(const Target& target, const ContractionSize& size) {
  constexpr int64_t kMaxRows = 8;  // Each row may need an address register.
  constexpr int64_t kMaxVectors = 4;
  constexpr double kLatency = 4;
  const int64_t lanes = target.lanes(size.type);
  std::multimap<double, TileShape> tiles;
  for (int64_t vectors = 1; vectors <= kMaxVectors; ++vectors) {
    // Beside the sums, registers hold one row of the right operand and two broadcast elements.
    const int64_t most_rows = std::min(kMaxRows, (target.vector_registers - 2) / vectors - 1);
    for (int64_t rows = 1; rows <= most_rows; ++rows) {
      // Two multiply-adds issue in a cycle. Loads mostly hide behind them, the wide ones less so.
      const double step = std::max(static_cast<double>(rows * vectors) / 2, kLatency) +
                          0.05 * static_cast<double>(rows) + 0.2 * static_cast<double>(vectors) +
                          0.3;
      const double cycles = step * static_cast<double>(ceil_div(size.extents.m, rows)) *
                            static_cast<double>(ceil_div(size.extents.n, vectors * lanes));
      tiles.emplace(cycles, TileShape{rows, vectors * lanes, 1});
    }
  }
  return mapped(tiles, [](const auto& entry) { return entry.second; });
}

/// A matrix unit outruns all but the core's own cache. So if a few rows are too deep for that, the
/// threads share out parts of the reduction, and each keeps its part of the rows.
int64_t splits_for(const Target& target, const ContractionSize& size, const ContractionPlan& plan) {
  constexpr int64_t kMostRows = 256;
  constexpr int64_t kMostSplits = 8;
  const auto [m, n, k] = size.extents;
  if (!size.may_split || !size.by_weights || m > kMostRows || k != size.last_depth || k < 2 * n)
    return 1;
  const int64_t bytes = (round_up(m, plan.tile.m) + 2 * plan.tile.n) * k * plan.operand_bytes();
  for (int64_t splits = 1; splits <= kMostSplits && k % (splits * plan.tile.k) == 0; splits *= 2) {
    if (bytes / splits <= target.cache_bytes * 5 / 8) return splits;
  }
  return 1;
}

}  // namespace

std::vector<std::string> Target::cpu_names() {
  return concatenated(mapped(x86_profiles(), &Profile::name), {std::string(kEmulatedAmx)});
}

Target Target::cpu(std::string_view name) {
  if (name == "native") return from_features(artifact::host_architecture(), host_cpu_features());
  if (name == kEmulatedAmx) {
    Target target = cpu("native");
    std::erase_if(target.cpu_features,
                  [](const std::string& feature) { return feature.starts_with("amx"); });
    target.matrix_tile = kAmxTile;
    return target;
  }
  std::vector<std::string> features;
  for (const Profile& profile : x86_profiles()) {
    features = concatenated(features, profile.added_features);
    if (profile.name == name) return from_features("x86_64", features);
  }
  fail("unknown CPU '{}'; choose native, {}", name, fmt::join(cpu_names(), ", "));
}

Target Target::on(const VirtualDevice& device) const {
  Target result = *this;
  if (device.target && !device.is_gpu()) result = cpu(*device.target);
  result.kind = device.kind.value_or(kind);
  result.chosen_gpu = device.target && device.is_gpu()
                          ? std::make_shared<GpuCapabilities>(gpu_profile(*device.target))
                          : chosen_gpu;
  return result;
}

const GpuCapabilities& Target::gpu() const {
  if (chosen_gpu) return *chosen_gpu;
  static const GpuCapabilities native = gpu_profile("native");
  return native;
}

bool may_round(Precision precision, const ContractionSize& size) {
  // A thin layer has few channels to average bfloat16's rounding over, and gains little from it.
  const auto [m, n, k] = size.extents;
  return precision == Precision::Fast && (!size.by_weights || std::min(n, k) >= 192 || k >= 1024);
}

std::vector<ContractionPlan> plan_contraction(const Target& target, Precision precision,
                                              const ContractionSize& size) {
  if (target.is_gpu()) return plan_gpu_contraction(target.gpu(), precision, size);
  std::vector<ContractionPlan> plans;
  // Small products gain nothing from a matrix unit, and often carry coordinates that must stay
  // exact. Converting the right operand at run time takes more rows to pay for.
  const auto [m, n, k] = size.extents;
  const bool large = m >= (size.by_weights ? 16 : 64) && n >= 32 && k >= 64;
  if (const auto& tile = target.matrix_tile; tile && size.may_convert && large) {
    if (size.of_bytes) plans.push_back({{tile->m, tile->n, 2 * tile->k}, OperandFormat::ByteTiles});
    if (size.type == DType::F32 && precision != Precision::Exact) {
      ContractionPlan plan{
          *tile, may_round(precision, size) ? OperandFormat::Rounded : OperandFormat::SplitFloat};
      if (const int64_t splits = splits_for(target, size, plan); splits > 1)
        plans.push_back({plan.tile, plan.format, splits});
      plans.push_back(plan);
    }
  }
  for (TileShape tile : register_tiles(target, size)) {
    if (size.of_bytes) tile.k = target.has("avx512vnni") ? 4 : 2;
    plans.push_back({tile, size.of_bytes ? OperandFormat::ByteDots : OperandFormat::Plain});
  }
  return plans;
}

TileShape tile_for_few_rows(const Target& target, const TileShape& planned, DType type,
                            int64_t rows, int64_t panels) {
  if (is_matrix_tile(target, planned) || rows >= planned.m ||
      (target.is_gpu() && rows > kGpuFewRows))
    return planned;
  TileShape tile{rows, planned.n, planned.k};
  if (target.is_gpu())
    return {static_cast<int64_t>(std::bit_ceil<uint64_t>(tile.m)), tile.n, tile.k};
  // Several panels at once give the additions enough sums to overlap.
  for (int64_t count = 2; count * tile.m * planned.n <= 4 * target.lanes(type); ++count) {
    if (panels % count == 0) tile.n = count * planned.n;
  }
  return tile;
}

}  // namespace weft
