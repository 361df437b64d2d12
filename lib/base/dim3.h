#pragma once

#include "base/support.h"

namespace weft {

/// The size of a grid or a workgroup, or a place in one. x varies fastest.
struct Dim3 {
  int64_t x = 1;
  int64_t y = 1;
  int64_t z = 1;

  /// From and to a slowest-first range: [z, y, x]. A shorter range lacks the slowest axes.
  static Dim3 from_range(std::span<const int64_t> range);
  std::array<int64_t, 3> to_range() const { return {z, y, x}; }

  /// Dimension 0 is x.
  int64_t& operator[](size_t dimension) { return this->*kMembers.at(dimension); }
  int64_t operator[](size_t dimension) const { return this->*kMembers.at(dimension); }

  /// These two refuse a negative extent and an overflow.
  int64_t volume() const;
  Dim3 operator*(const Dim3& other) const;

  /// Refuses an extent over its limit, naming the axis. `what` is "a workgroup", say.
  void check_within(const Dim3& limit, std::string_view what) const;

  /// A grid within `limit` that has at least this volume. One that fits stays as it is.
  Dim3 folded(const Dim3& limit) const;

  bool operator==(const Dim3&) const = default;

 private:
  static constexpr std::array<int64_t Dim3::*, 3> kMembers = {&Dim3::x, &Dim3::y, &Dim3::z};
};

constexpr std::string_view kAxisNames = "xyz";

std::string format_as(const Dim3& size);

}  // namespace weft
