#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace weft {

/// The type of a tensor's elements. Artifacts store these numbers, so new types go last.
enum class DType : uint8_t { Bool, I8, U8, I16, U16, I32, U32, I64, U64, F16, BF16, F32, F64 };

/// The short name used in IR text and messages: "f32", "i64", "bool".
std::string_view name_of(DType type);
std::optional<DType> dtype_named(std::string_view name);

/// Bytes for one element. A bool takes one.
int64_t size_of(DType type);

constexpr bool is_float(DType type) { return type >= DType::F16; }
constexpr bool is_integer(DType type) { return type != DType::Bool && !is_float(type); }
constexpr bool is_signed_integer(DType type) {
  return type == DType::I8 || type == DType::I16 || type == DType::I32 || type == DType::I64;
}

}  // namespace weft
