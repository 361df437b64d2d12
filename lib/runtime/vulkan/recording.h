#pragma once

#include <optional>

#include "runtime/frame.h"

namespace weft::vulkan {

/// Consecutive steps of a function that one device runs in one submission.
struct Segment {
  uint32_t begin;
  uint32_t end;
  bool operator==(const Segment&) const = default;
};

/// A segment's commands for one set of shapes and scalars.
class Recording {
 public:
  /// `staging` carries the copies to and from the host, and needs staging_bytes() of room. An `old`
  /// recording gives up its memory, which takes longer to allocate than commands do to record. It
  /// also shows that shapes keep changing, so the first steps start while the rest are recorded,
  /// and run() must follow.
  Recording(Device& device, const Frame& frame, Segment segment, Buffer arena, Buffer staging,
            bool timed, const Recording* old);

  static int64_t staging_bytes(const Frame& frame, Segment segment);

  /// Whether running this again would do what `segment` does in `frame`.
  bool serves(const Frame& frame, Segment segment) const;
  /// A timed recording adds its launches to `profile`, from `start_seconds` on.
  void run(const Frame& frame, double start_seconds, std::vector<LaunchProfile>& profile);

 private:
  struct Access {
    Place place;
    int64_t bytes;
    bool writes;
  };
  struct Transfer {
    const artifact::Address* host;
    int64_t staging_offset;
  };

  /// Fills `commands_` with some steps.
  void record(const Frame& frame, Segment steps);
  /// Readies the host-visible memory of the steps that have not had it for this run.
  void stage(const Frame& frame);
  void record(const Frame& frame, const artifact::Copy& copy);
  void record(const Frame& frame, const artifact::Launch& launch);
  void allocate_for_launches(const Frame& frame);
  void bind(const Pipeline& pipeline, const std::map<uint32_t, VkDescriptorBufferInfo>& buffers);
  /// Puts a barrier first if any of these bytes are in use by earlier commands, and either writes.
  void order(const std::vector<Access>& accesses);
  void stamp_time();

  Device& device_;
  Segment segment_;
  std::vector<int64_t> registers_;
  std::vector<std::pair<const artifact::Address*, std::string>> host_values_;
  Buffer arena_;
  std::vector<Buffer> caches_;
  Buffer staging_;
  Buffer
      constants_;  // A status word for each launch that checks, and the scalars too large to push.
  Owned<VkDescriptorPool> descriptors_;
  Owned<VkQueryPool> timestamps_;
  Commands commands_;
  std::optional<Commands> head_;  // The first steps, if they are submitted apart.
  bool head_has_started_ = false;
  size_t staged_uploads_ = 0;
  size_t cleared_words_ = 0;
  std::vector<Place> callers_memory_;
  std::vector<Transfer> uploads_;
  std::vector<Transfer> downloads_;
  std::vector<std::pair<const artifact::Launch*, int64_t>> status_words_;
  std::vector<const artifact::Launch*> launches_;
  std::vector<Access> unordered_;  // Since the last barrier.
  int64_t staging_used_ = 0;
  int64_t constants_used_ = 0;
  uint32_t stamps_ = 0;
};

}  // namespace weft::vulkan
