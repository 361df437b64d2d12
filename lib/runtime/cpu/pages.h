#pragma once

#include <cstdint>
#include <memory>

namespace weft::cpu {

/// Page-aligned memory that only grows, in huge pages when it is large.
class Pages {
 public:
  /// Makes room for `bytes`. Growing loses the content.
  void reserve(int64_t bytes);

  char* data() const { return data_; }
  int64_t size() const { return size_; }
  bool holds(const void* address) const;

 private:
  std::shared_ptr<void> mapping_;
  char* data_ = nullptr;
  int64_t size_ = 0;
};

}  // namespace weft::cpu
