#pragma once

#include <chrono>

#include "runtime/cpu/pages.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/vulkan/stream.h"

namespace weft {

/// Runs one function of an artifact, in memory of its own.
class Executor {
 public:
  Executor(const Model::State& model, const artifact::Function& function, cpu::ThreadPool& pool,
           bool profiling = false);

  std::span<const TensorView> run(std::span<const TensorView> inputs);
  std::span<const LaunchProfile> profile() const { return profile_; }
  /// Keeps the latest outputs alive.
  std::shared_ptr<const void> output_owner() const { return std::make_shared<cpu::Pages>(arena_); }

 private:
  using Clock = std::chrono::steady_clock;

  bool take_inputs(std::span<const TensorView> inputs);
  void plan();
  void check_shape(uint32_t index) const;
  uint8_t device_of(uint32_t step) const;
  vulkan::Segment segment_from(uint32_t step) const;
  void launch_on_host(const artifact::Launch& launch);
  double elapsed() const;

  Frame frame_;
  cpu::ThreadPool& pool_;
  bool profiling_;
  bool planned_ = false;
  std::vector<TensorInfo> signature_;
  std::vector<vulkan::Segment> segments_;  // A step on the host is one of its own.
  std::map<uint8_t, vulkan::Stream> streams_;
  cpu::Pages arena_;
  cpu::Pages other_arena_;
  cpu::Pages scratch_;
  std::vector<std::vector<int64_t>> input_shapes_;
  std::vector<std::span<const int64_t>> shape_views_;
  std::vector<int64_t> arguments_;
  std::vector<std::vector<int64_t>> output_shapes_;
  std::vector<TensorView> outputs_;
  Clock::time_point start_;
  std::vector<LaunchProfile> profile_;
};

}  // namespace weft
