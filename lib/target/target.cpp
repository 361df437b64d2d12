#include "target/target.h"

#include <cmath>

#include "base/artifact.h"
#include "base/cpu_features.h"
#include "target/gpu.h"

namespace weft {
namespace {

struct Profile {
  std::string name;
  std::vector<std::string> added_features;  // Beyond those of the profile before.
};

const std::vector<Profile>& x86_profiles() {
  static const std::vector<Profile> profiles = {
      {"x86-64", {}},
      {"x86-64-v3", {"avx2", "fma", "f16c", "bmi2"}},
      {"x86-64-v4", {"avx512f", "avx512vl", "avx512bw", "avx512dq"}},
      {"x86-64-amx", {"amx-tile", "amx-bf16"}}};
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
    target.bfloat16_tile = TileShape{32, 32, 32};  // Two by two tile registers.
  }
  target.architecture = std::move(architecture);
  target.cpu_features = std::move(features);
  return target;
}

/// The tile of vector registers that covers the product in the fewest cycles.
TileShape choose_register_tile(const Target& target, const ContractionSize& size) {
  constexpr int64_t kMaxRows = 8;  // Each row may need an address register.
  constexpr int64_t kMaxVectors = 4;
  constexpr double kLatency = 4;
  const int64_t lanes = target.lanes(size.type);
  TileShape best;
  double best_cycles = INFINITY;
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
      if (cycles < best_cycles) {
        best_cycles = cycles;
        best = {rows, vectors * lanes, 1};
      }
    }
  }
  return best;
}

}  // namespace

std::vector<std::string> Target::cpu_names() { return mapped(x86_profiles(), &Profile::name); }

Target Target::cpu(std::string_view name) {
  if (name == "native") return from_features(artifact::host_architecture(), host_cpu_features());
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

ContractionPlan plan_contraction(const Target& target, Precision precision,
                                 const ContractionSize& size) {
  if (target.is_gpu()) return plan_gpu_contraction(target.gpu(), size);
  // Small products gain nothing from splitting, and often carry coordinates that must stay exact.
  const auto [m, n, k] = size.extents;
  const bool large = m >= 16 && n >= 32 && k >= 64;
  if (target.bfloat16_tile && precision != Precision::Exact && size.type == DType::F32 &&
      size.by_weight_matrix && large) {
    return {*target.bfloat16_tile, OperandFormat::SplitFloat};
  }
  return {choose_register_tile(target, size), OperandFormat::Plain};
}

}  // namespace weft
