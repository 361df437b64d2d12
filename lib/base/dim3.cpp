#include "base/dim3.h"

namespace weft {

Dim3 Dim3::from_range(std::span<const int64_t> range) {
  if (range.size() > 3) fail("the range {} has more than three axes", range);
  Dim3 result;
  for (size_t dimension = 0; dimension < range.size(); ++dimension)
    result[dimension] = range[range.size() - 1 - dimension];
  return result;
}

int64_t Dim3::volume() const { return byte_size(DType::U8, std::array{x, y, z}); }

Dim3 Dim3::operator*(const Dim3& other) const {
  return {Dim3{x, other.x}.volume(), Dim3{y, other.y}.volume(), Dim3{z, other.z}.volume()};
}

void Dim3::check_within(const Dim3& limit, std::string_view what) const {
  for (size_t dimension = 0; dimension < 3; ++dimension) {
    if ((*this)[dimension] <= limit[dimension]) continue;
    fail("{} of {} is over the limit of {} along {}", what, *this, limit[dimension],
         kAxisNames[dimension]);
  }
}

Dim3 Dim3::folded(const Dim3& limit) const {
  const int64_t count = volume();
  if (count == 0) return {0};
  if (x <= limit.x && y <= limit.y && z <= limit.z) return *this;
  // The slow axes are as short as they can be, so that few workgroups are left over.
  Dim3 result;
  result.z = ceil_div(ceil_div(count, limit.x), limit.y);
  result.y = ceil_div(ceil_div(count, limit.x), result.z);
  result.x = ceil_div(count, result.y * result.z);
  result.check_within(limit, "a grid");
  return result;
}

std::string format_as(const Dim3& size) {
  return fmt::format("({}, {}, {})", size.x, size.y, size.z);
}

}  // namespace weft
