#include "base/suggest.h"

#include <numeric>

#include "base/support.h"

namespace weft {
namespace {

/// How many characters must be added, dropped or changed. Case does not count.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char own : a) {
    size_t diagonal = row[0]++;
    for (size_t at = 0; at < b.size(); ++at) {
      const bool differs = std::tolower(own) != std::tolower(static_cast<unsigned char>(b[at]));
      diagonal = std::exchange(
          row[at + 1], std::min({row[at + 1] + 1, row[at] + 1, diagonal + (differs ? 1 : 0)}));
    }
  }
  return row.back();
}

}  // namespace

std::string did_you_mean(std::string_view given, const std::vector<std::string>& known) {
  const auto distance = [&](const std::string& name) { return edit_distance(given, name); };
  const auto nearest = std::ranges::min_element(known, {}, distance);
  if (nearest == known.end() || distance(*nearest) > std::min<size_t>((given.size() + 1) / 3, 3))
    return "";
  return fmt::format(" (did you mean '{}'?)", *nearest);
}

}  // namespace weft
