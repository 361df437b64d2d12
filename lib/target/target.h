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
  bool has(std::string_view cpu_feature) const { return contains(cpu_features, cpu_feature); }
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
  /// The tile of a matrix unit that multiplies bfloat16. For bytes it is twice as deep.
  std::optional<TileShape> matrix_tile;
};

/// A contraction as a matrix product. Symbolic extents count as a typical size.
struct ContractionSize {
  DType type;
  TileShape extents;
  int64_t batch = 1;
  /// The extent of the last reduction axis.
  int64_t last_depth = 1;
  /// Whether parts of the reduction may be summed apart: its extents are constants, and a part
  /// would not cut the blocks of a compressed weight.
  bool may_split = false;
  /// Whether it multiplies unsigned by signed bytes.
  bool of_bytes = false;
  /// Whether the right operand is packed at compile time.
  bool by_weights = false;
  /// Whether the operands may be copied into another format: not a cache, a compressed weight, or
  /// windows that would each need a copy.
  bool may_convert = false;
  /// Whether both operands are float16 that has been widened.
  bool of_halves = false;
};

enum class OperandFormat : uint8_t {
  Plain,
  SplitFloat,  // Two bfloat16 halves for each float32, on a matrix unit.
  Rounded,     // The upper of those alone.
  Float16,     // The same with float16.
  ByteTiles,   // Bytes on a matrix unit.
  ByteDots,    // Bytes in vector registers, where each lane sums tile.k neighbouring products.
};

struct ContractionPlan {
  TileShape tile;
  OperandFormat format;
  /// How many parts of the last reduction axis are summed apart, and then added.
  int64_t splits = 1;

  bool operator==(const ContractionPlan&) const = default;
  /// Of one element, on a matrix unit.
  int64_t operand_bytes() const {
    return format == OperandFormat::SplitFloat ? 4 : format == OperandFormat::ByteTiles ? 1 : 2;
  }
  bool is_for_matrix_unit() const {
    return format != OperandFormat::Plain && format != OperandFormat::ByteDots;
  }
};

/// The tiles and operand formats that may suit, the likeliest first. The packing of the operands
/// follows from them.
std::vector<ContractionPlan> plan_contraction(const Target& target, Precision precision,
                                              const ContractionSize& size);

/// Whether a matrix unit should multiply float32 as 16 bits, and not as two such halves.
bool may_round(Precision precision, const ContractionSize& size);

/// Whether each thread should keep to its own rows, and take all of the right operand from its
/// cache. If not, it keeps to its own columns, so that each comes from memory once.
inline bool keeps_to_rows(const Target& target, int64_t right_bytes, int64_t row_tiles) {
  return right_bytes <= target.cache_bytes / 2 && row_tiles >= 16;
}

/// A tile for when a product turns out to have fewer rows than `planned`. It reads the same
/// packing, and may take several of `panels` at once.
TileShape tile_for_few_rows(const Target& target, const TileShape& planned, DType type,
                            int64_t rows, int64_t panels);

/// Whether a tile is one for a matrix unit, and not for vector registers.
inline bool is_matrix_tile(const Target& target, const TileShape& tile) {
  return !target.is_gpu() && target.matrix_tile && tile.k >= target.matrix_tile->k;
}

}  // namespace weft
