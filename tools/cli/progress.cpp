#include "cli/progress.h"

#include <fmt/format.h>
#include <unistd.h>

namespace weft::cli {

Progress::Progress(std::string activity) {
  if (isatty(STDERR_FILENO) == 0) return;
  display_ = std::async(std::launch::async, [activity = std::move(activity),
                                             finished = finished_.get_future()] {
    const auto start = std::chrono::steady_clock::now();
    constexpr int kPatience = 2;
    int seconds = kPatience;
    // The cursor goes back to the start, so that any other message writes over the line.
    for (;
         finished.wait_until(start + std::chrono::seconds(seconds)) == std::future_status::timeout;
         ++seconds)
      fmt::print(stderr, "{}, {} s\r", activity, seconds);
    if (seconds > kPatience) fmt::print(stderr, "\x1b[K");
  });
}

}  // namespace weft::cli
