#include "weft/dtype.h"

#include <array>

#include "base/support.h"

namespace weft {
namespace {

constexpr std::array<std::string_view, 13> kNames = {
    "bool", "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "f16", "bf16", "f32", "f64"};
constexpr std::array<int64_t, 13> kSizes = {1, 1, 1, 2, 2, 4, 4, 8, 8, 2, 2, 4, 8};

}  // namespace

std::string_view name_of(DType type) { return kNames.at(static_cast<size_t>(type)); }

int64_t size_of(DType type) { return kSizes.at(static_cast<size_t>(type)); }

std::optional<DType> dtype_named(std::string_view name) {
  const size_t index = index_of(kNames, name);
  return index < kNames.size() ? std::optional(static_cast<DType>(index)) : std::nullopt;
}

int64_t byte_size(DType type, std::span<const int64_t> shape) {
  int64_t bytes = size_of(type);
  for (int64_t extent : shape) {
    if (extent < 0) fail("shape {} has a negative extent", shape);
    if (__builtin_mul_overflow(bytes, extent, &bytes)) fail("shape {} is too large", shape);
  }
  return bytes;
}

}  // namespace weft
