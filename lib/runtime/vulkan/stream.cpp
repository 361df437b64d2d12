#include "runtime/vulkan/stream.h"

namespace weft::vulkan {

void Stream::reserve(int64_t arena_bytes) {
  if (arena_bytes <= arena_.size()) return;
  recordings_.clear();
  arena_ = {};
  arena_ = Buffer(device_, arena_bytes, MemoryScope::DeviceLocal);
}

Recording& Stream::recording(const Frame& frame, Segment segment) {
  constexpr size_t kMostKept = 16;
  std::list<Recording>& kept = recordings_[segment.begin];
  const auto found = std::ranges::find_if(
      kept, [&](const Recording& candidate) { return candidate.serves(frame, segment); });
  if (found != kept.end()) {
    kept.splice(kept.begin(), kept, found);
    return kept.front();
  }
  if (const int64_t bytes = Recording::staging_bytes(frame, segment); bytes > staging_.size()) {
    // A decoder's mask grows with every token.
    staging_ = Buffer(device_, bytes + bytes / 8, MemoryScope::HostVisible);
  }
  // While caches grow, no shape comes back.
  std::list<Recording> old;
  if (kept.size() >= (frame.caches.empty() ? kMostKept : 1))
    old.splice(old.end(), kept, std::prev(kept.end()));
  return kept.emplace_front(device_, frame, segment, arena_, staging_, timed_,
                            old.empty() ? nullptr : &old.front());
}

}  // namespace weft::vulkan
