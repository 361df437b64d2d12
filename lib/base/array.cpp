#include "base/array.h"

#include <cmath>

namespace weft {

double relative_error(const Array& actual, const Array& expected) {
  double error = 0;
  double norm = 0;
  for (int64_t index = 0; index < actual.size(); ++index) {
    const double a = actual[index].real();
    const double b = expected[index].real();
    if (is_float(actual.type) && std::isfinite(a) && std::isfinite(b)) {
      error += (a - b) * (a - b);
      norm += b * b;
    } else if (actual[index] != expected[index] && !(std::isnan(a) && std::isnan(b))) {
      return INFINITY;
    }
  }
  return error == 0 ? 0 : std::sqrt(error / norm);
}

}  // namespace weft
