#include "base/dim3.h"

#include "support.h"

namespace weft {
namespace {

TEST_CASE("Dim3 fills missing axes with 1, and has x fastest") {
  CHECK(Dim3{5} == Dim3{5, 1, 1});
  CHECK(Dim3{2, 3, 4}.to_range() == std::array<int64_t, 3>{4, 3, 2});
  CHECK(Dim3::from_range(std::array<int64_t, 3>{4, 3, 2}) == Dim3{2, 3, 4});
  CHECK(Dim3::from_range(std::array<int64_t, 2>{3, 2}) == Dim3{2, 3, 1});
  CHECK(Dim3{2, 3, 5} * Dim3{4, 2} == Dim3{8, 6, 5});
  CHECK(Dim3{2, 3, 5}.volume() == 30);
}

TEST_CASE("Dim3 refuses an overflow") {
  const Dim3 huge{int64_t{1} << 32, int64_t{1} << 32};
  CHECK_THROWS_WITH(huge.volume(), ContainsSubstring("too large"));
  CHECK_THROWS_WITH(huge * huge, ContainsSubstring("too large"));
}

TEST_CASE("a long grid folds over the other axes") {
  const Dim3 limit{65535, 65535, 65535};
  CHECK(Dim3{2, 3, 5}.folded(limit) == Dim3{2, 3, 5});
  CHECK(Dim3{65536}.folded(limit) == Dim3{32768, 2});
  CHECK(Dim3{1, 70001}.folded(limit) == Dim3{35001, 2});
  CHECK(Dim3{int64_t{1} << 33}.folded(limit).z == 3);
  CHECK_THROWS_WITH(Dim3{9}.folded({2, 2, 2}), ContainsSubstring("along z"));
}

}  // namespace
}  // namespace weft
