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
           const SessionOptions& options = {});

  /// Runs the shape program. The spans must last until the next call.
  void plan(const artifact::ShapeSources& sources);
  const std::vector<int64_t>& registers() const { return frame_.registers; }

  /// Checks what the function assumes of its shapes, and runs it. The outputs may be the next
  /// inputs. An output may go to its destination, if it has one.
  std::span<const Operand> run(std::span<const Operand> inputs,
                               std::span<char* const> destinations = {});

  std::span<const LaunchProfile> profile() const { return profile_; }
  /// Keeps the latest outputs on the host alive.
  std::shared_ptr<const void> output_owner() const { return std::make_shared<cpu::Pages>(arena_); }

 private:
  using Clock = std::chrono::steady_clock;

  void evaluate_shapes();
  bool prepare();
  void prepare_caches();
  void avoid_inputs();
  bool run_steps();
  bool measure(const artifact::Measure& step);
  uint8_t device_of(uint32_t step) const;
  vulkan::Segment segment_from(uint32_t step) const;
  void launch_on_host(const artifact::Launch& launch);
  void enter(const artifact::Enter& step);
  std::span<const Operand> run_nested(const artifact::Function* function,
                                      std::span<const Operand> inputs);
  Operand operand_at(const artifact::Address& address) const;
  double elapsed() const;

  Frame frame_;
  cpu::ThreadPool& pool_;
  SessionOptions options_;
  bool prepared_ = false;
  artifact::ShapeSources sources_;
  std::vector<int64_t> measured_;
  std::vector<vulkan::Segment> segments_;  // A step on the host is one of its own.
  std::map<uint8_t, vulkan::Stream> streams_;
  std::map<const artifact::Function*, std::unique_ptr<Executor>> nested_;
  cpu::Pages arena_;
  cpu::Pages other_arena_;
  std::vector<vulkan::Buffer> other_outputs_;
  cpu::Pages scratch_;
  std::vector<int64_t> arguments_;
  std::vector<Operand> passed_;
  Clock::time_point start_;
  std::vector<LaunchProfile> profile_;
};

}  // namespace weft
