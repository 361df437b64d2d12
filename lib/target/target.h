/// What a processor offers, as data, and the choices that follow from it.
#pragma once

#include <memory>
#include <optional>

#include "base/gpu_capabilities.h"
#include "target/virtual_device.h"

namespace weft {

/// What float32 arithmetic may become. docs/precision.md has the details.
enum class Precision : uint8_t { Exact, High, Fast };

/// One step of a contraction: an m x k tile times a k x n tile.
struct TileShape {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  bool operator==(const TileShape&) const = default;
};

/// The host's CPU and a GPU, and which of them code is for unless it says otherwise.
struct Target {
  /// "native" or one of cpu_names().
  static Target cpu(std::string_view name);
  static std::vector<std::string> cpu_names();

  int64_t lanes(DType type) const { return vector_bytes / std::max<int64_t>(size_of(type), 4); }

  /// This target, for code on the given device.
  Target on(const VirtualDevice& device) const;
  bool is_gpu() const { return kind == DeviceKind::Vulkan; }
  /// The chosen GPU, or else this machine's first.
  const GpuCapabilities& gpu() const;

  DeviceKind kind = DeviceKind::Cpu;
  std::shared_ptr<const GpuCapabilities> chosen_gpu;
  std::string architecture;
  std::vector<std::string> cpu_features;
  int64_t vector_bytes = 16;
  int64_t vector_registers = 16;
  /// Whether a masked load or store costs no more than a plain one.
  bool has_cheap_masks = false;
  /// The cache that one core has to itself.
  int64_t cache_bytes = 256 << 10;
  /// The tile of a matrix unit that multiplies bfloat16 and sums in float32.
  std::optional<TileShape> bfloat16_tile;
};

/// A contraction as a matrix product. Symbolic extents count as a typical size.
struct ContractionSize {
  DType type;
  TileShape extents;
  /// Whether the right operand is a weight matrix: constant, with one reduction axis.
  bool by_weight_matrix;
  int64_t batch;
  /// The extent of the last reduction axis, and whether it is a constant.
  int64_t last_depth;
  bool is_static;
};

enum class OperandFormat : uint8_t {
  Plain,
  SplitFloat,  // Two bfloat16 halves for each float32.
};

struct ContractionPlan {
  TileShape tile;
  OperandFormat format;
  /// How many parts of the last reduction axis are summed apart, and then added.
  int64_t splits = 1;
};

/// Chooses the register tile and operand format. The packing of the operands follows from them.
ContractionPlan plan_contraction(const Target& target, Precision precision,
                                 const ContractionSize& size);

}  // namespace weft
