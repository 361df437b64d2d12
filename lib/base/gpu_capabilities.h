#pragma once

#include <map>

#include "base/dim3.h"
#include "weft/dtype.h"

namespace weft {

/// What a Vulkan device offers, or what a kernel needs of one, by the specification's names.
/// A limit is its number, and a feature is 1 or 0.
class GpuCapabilities {
 public:
  using Values = std::map<std::string, int64_t, std::less<>>;

  GpuCapabilities() = default;
  explicit GpuCapabilities(Values values) : values_(std::move(values)) {}

  int64_t operator[](std::string_view name) const;
  bool has(std::string_view feature) const { return (*this)[feature] != 0; }
  /// A limit with one value for each axis, which go by NAME.x, NAME.y and NAME.z.
  Dim3 along_axes(std::string_view name) const;
  const Values& values() const { return values_; }

  /// Makes a value at least `amount`.
  void raise(std::string_view name, int64_t amount);
  /// Refuses, by name, all of `needs` that this does not meet.
  void check_meets(const GpuCapabilities& needs) const;

 private:
  Values values_;
};

/// The name for square cooperative matrices of a type that sum in float32, on subgroups of a size.
std::string matrix_capability(DType type, int64_t side, int64_t subgroup_size);

}  // namespace weft
