#include "runtime/vulkan/stream.h"

namespace weft::vulkan {

void Stream::reserve(int64_t arena_bytes) {
  if (arena_bytes <= arena_.size()) return;
  recordings_.clear();
  arena_ = {};
  arena_ = Buffer(device_, arena_bytes, MemoryScope::DeviceLocal);
}

const Recording& Stream::recording(const Frame& frame, Segment segment) {
  constexpr size_t kMostKept = 16;
  std::list<Recording>& kept = recordings_[segment.begin];
  const auto found = std::ranges::find_if(
      kept, [&](const Recording& candidate) { return candidate.serves(frame, segment); });
  if (found != kept.end()) {
    kept.splice(kept.begin(), kept, found);
    return kept.front();
  }
  if (const int64_t bytes = Recording::staging_bytes(frame, segment); bytes > staging_.size()) {
    staging_ = Buffer(device_, bytes, MemoryScope::HostVisible);
  }
  if (kept.size() == kMostKept) kept.pop_back();
  return kept.emplace_front(device_, frame, segment, arena_, staging_, timed_);
}

}  // namespace weft::vulkan
