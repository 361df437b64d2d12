#pragma once

#include <future>
#include <string>

namespace weft::cli {

/// While it lives, and once two seconds have passed, shows a terminal what is going on and for how
/// long. It leaves no trace.
class Progress {
 public:
  explicit Progress(std::string activity);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { finished_.set_value(); }

 private:
  std::promise<void> finished_;
  std::future<void> display_;
};

}  // namespace weft::cli
