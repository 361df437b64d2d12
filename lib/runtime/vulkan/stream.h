#pragma once

#include <list>

#include "runtime/vulkan/recording.h"

namespace weft::vulkan {

/// One session's work on one device: its arena, and the recordings that it replays.
class Stream {
 public:
  Stream(Device& device, bool timed) : device_(device), timed_(timed) {}

  /// Makes room in the arena. Growing loses its content, and the recordings that point into it.
  void reserve(int64_t arena_bytes);
  const Buffer& arena() const { return arena_; }
  /// The recording for a segment in this frame, made now if there is none.
  Recording& recording(const Frame& frame, Segment segment);

 private:
  Device& device_;
  bool timed_;
  Buffer arena_;
  Buffer staging_;
  std::map<uint32_t, std::list<Recording>> recordings_;  // By first step, most recently used first.
};

}  // namespace weft::vulkan
