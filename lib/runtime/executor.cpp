#include "runtime/executor.h"

#include <cstring>

namespace weft {

Executor::Executor(const Model::State& model, const artifact::Function& function,
                   cpu::ThreadPool& pool, const SessionOptions& options)
    : frame_{model, function}, pool_(pool), options_(options) {
  frame_.outputs.resize(function.outputs()->size());
  for (uint32_t step = 0; step < function.steps()->size(); step = segments_.back().end)
    segments_.push_back(segment_from(step));
  for (const auto& [device, gpu] : model.program->gpus) {
    if (device < function.arena_bytes()->size())
      streams_.try_emplace(device, *gpu.device, options.profile);
  }
}

uint8_t Executor::device_of(uint32_t step) const {
  if (const artifact::Launch* launch = frame_.launch_at(step)) return launch->device();
  const artifact::Copy* copy = frame_.copy_at(step);
  return copy != nullptr ? std::max(copy->from()->device(), copy->to()->device()) : 0;
}

/// A segment reads the host's memory before it starts and writes it at its end. So that this keeps
/// the order of the steps, only downloads may follow a download.
vulkan::Segment Executor::segment_from(uint32_t step) const {
  const auto downloads = [&](uint32_t at) {
    return frame_.copy_at(at) != nullptr && frame_.copy_at(at)->to()->device() == 0;
  };
  uint32_t end = step + 1;
  while (device_of(step) != 0 && end < frame_.function.steps()->size() &&
         device_of(end) == device_of(step) && (downloads(end) || !downloads(end - 1))) {
    ++end;
  }
  return {step, end};
}

void Executor::plan(const artifact::ShapeSources& sources) {
  sources_ = sources;
  measured_.clear();
  evaluate_shapes();
}

void Executor::evaluate_shapes() {
  prepared_ = false;
  artifact::run_shape_program(frame_.function, sources_, measured_, frame_.registers);
}

/// Says whether the arenas still hold what they did.
bool Executor::prepare() {
  const artifact::Function& function = frame_.function;
  for (const artifact::Check* check : *function.checks()) {
    if (check->stage() <= measured_.size() && frame_.registers[check->condition()] == 0)
      fail("the input shapes do not fit the model: {}", check->message()->string_view());
  }
  // Growing in the middle of a run means starting again, and with a cache each run needs a little
  // more.
  // Both leave room for next time.
  const auto room = [&](uint8_t device, int64_t present) {
    const int64_t needed = frame_.registers[function.arena_bytes()->Get(device)];
    return needed > present && (!measured_.empty() || function.caches() != nullptr)
               ? needed + needed / 2
               : needed;
  };
  bool kept = arena_.size() >= room(0, arena_.size());
  arena_.reserve(room(0, arena_.size()));
  frame_.arena = arena_.data();
  for (auto& [device, stream] : streams_) {
    const int64_t bytes = room(device, stream.arena().size());
    kept = kept && stream.arena().size() >= bytes;
    stream.reserve(bytes);
  }
  for (uint32_t index = 0; index < frame_.outputs.size() && options_.outputs_on_device; ++index) {
    const artifact::Tensor& output = *function.outputs()->Get(index);
    const artifact::Address& address = *output.address();
    vulkan::Buffer& buffer = frame_.outputs[index].device.buffer;
    if (address.device() == 0 || buffer.size() >= frame_.bytes(address)) continue;
    kept = kept && !frame_.outputs[index].device;
    buffer = vulkan::Buffer(
        *frame_.model.program->gpus.at(address.device()).device, frame_.bytes(address),
        output.host_visible() ? MemoryScope::HostVisible : MemoryScope::DeviceLocal);
  }
  for (const auto& [entered, executor] : nested_) executor->plan({.outer = frame_.registers});
  if (function.caches() != nullptr) prepare_caches();
  prepared_ = true;
  return kept;
}

void Executor::prepare_caches() {
  const auto& caches = *frame_.function.caches();
  frame_.caches.resize(caches.size());
  for (uint32_t index = 0; index < caches.size(); ++index) {
    const artifact::Cache& cache = *caches.Get(index);
    vulkan::Device* device =
        cache.device() != 0 ? frame_.model.program->gpus.at(cache.device()).device.get() : nullptr;
    frame_.caches[index].reserve(device, frame_.registers[cache.bytes()],
                                 frame_.registers[cache.row_bytes()], sources_.cache_length > 0);
  }
}

/// If an output of the last run is now an input, this run must write somewhere else.
void Executor::avoid_inputs() {
  const std::vector<Operand>& inputs = frame_.inputs;
  if (std::ranges::any_of(inputs, [&](const Operand& input) { return arena_.holds(input.host); })) {
    std::swap(arena_, other_arena_);
    frame_.arena = arena_.data();
    prepared_ = prepared_ && arena_.size() >= other_arena_.size();
  }
  const auto is_input = [&](const vulkan::Buffer& buffer) {
    return std::ranges::any_of(inputs, [&](const Operand& input) {
      return input.device && input.device.buffer.handle() == buffer.handle();
    });
  };
  other_outputs_.resize(frame_.outputs.size());
  for (size_t index = 0; index < other_outputs_.size() && options_.outputs_on_device; ++index) {
    vulkan::Buffer& buffer = frame_.outputs[index].device.buffer;
    if (!is_input(buffer)) continue;
    std::swap(buffer, other_outputs_[index]);
    if (is_input(buffer)) buffer = {};
    prepared_ = prepared_ && buffer.size() >= other_outputs_[index].size();
  }
}

std::span<const Operand> Executor::run(std::span<const Operand> inputs,
                                       std::span<char* const> destinations) {
  frame_.destinations.assign(destinations.begin(), destinations.end());
  frame_.inputs.assign(inputs.begin(), inputs.end());
  avoid_inputs();
  do {
    if (!measured_.empty()) plan(sources_);
    if (!prepared_) prepare();
  } while (!run_steps());
  for (uint32_t index = 0; index < frame_.outputs.size(); ++index) {
    if (!frame_.outputs[index].device)
      frame_.outputs[index].host =
          frame_.on_host(*frame_.function.outputs()->Get(index)->address());
  }
  return frame_.outputs;
}

bool Executor::measure(const artifact::Measure& step) {
  int64_t& extent = measured_.emplace_back();
  std::memcpy(&extent, frame_.on_host(*step.count()), sizeof extent);
  if (extent < 0 || extent > kMaxExtent)
    fail("the model computed the extent {}, and one must be 0 to {}", extent, kMaxExtent);
  evaluate_shapes();
  return prepare();
}

/// False if the run must start again, in larger arenas.
bool Executor::run_steps() {
  const artifact::Function& function = frame_.function;
  profile_.clear();
  if (options_.profile) start_ = Clock::now();
  for (const vulkan::Segment& segment : segments_) {
    if (const uint8_t device = device_of(segment.begin); device != 0) {
      streams_.at(device).recording(frame_, segment).run(frame_, elapsed(), profile_);
    } else if (const artifact::Launch* launch = frame_.launch_at(segment.begin)) {
      launch_on_host(*launch);
    } else if (const artifact::Copy* copy = frame_.copy_at(segment.begin)) {
      std::copy_n(frame_.on_host(*copy->from()), frame_.bytes(*copy->from()),
                  frame_.writable(*copy->to()));
    } else if (const auto* entry = artifact::step_as<artifact::Enter>(function, segment.begin)) {
      enter(*entry);
    } else if (!measure(*artifact::step_as<artifact::Measure>(function, segment.begin))) {
      return false;
    }
  }
  return true;
}

Operand Executor::operand_at(const artifact::Address& address) const {
  if (address.device() == 0) return {frame_.on_host(address)};
  return {nullptr, frame_.on_device(address, streams_.at(address.device()).arena())};
}

void Executor::enter(const artifact::Enter& step) {
  passed_.clear();
  for (const artifact::Address* argument : *step.arguments())
    passed_.push_back(operand_at(*argument));
  const auto holds = [&] { return *passed_.front().host != 0; };
  std::span<const Operand> results = passed_;
  if (step.otherwise() != nullptr) {
    results = run_nested(holds() ? step.function() : step.otherwise(), results.subspan(1));
  } else {
    while (holds()) std::ranges::copy(run_nested(step.function(), passed_), passed_.begin());
  }
  for (uint32_t index = 0; index < step.results()->size(); ++index) {
    const artifact::Address& to = *step.results()->Get(index);
    if (to.device() == 0) {
      std::copy_n(results[index].host, frame_.bytes(to), frame_.writable(to));
    } else {
      vulkan::copy(results[index].device, operand_at(to).device, frame_.bytes(to));
    }
  }
}

std::span<const Operand> Executor::run_nested(const artifact::Function* function,
                                              std::span<const Operand> inputs) {
  std::unique_ptr<Executor>& executor = nested_[function];
  if (!executor) {
    executor = std::make_unique<Executor>(
        frame_.model, *function, pool_,
        SessionOptions{.profile = options_.profile, .outputs_on_device = true});
    executor->plan({.outer = frame_.registers});
  }
  const double begun = elapsed();
  const std::span<const Operand> outputs = executor->run(inputs);
  for (const LaunchProfile& launch : executor->profile())
    profile_.emplace_back(launch).start_seconds += begun;
  return outputs;
}

void Executor::launch_on_host(const artifact::Launch& launch) {
  if (frame_.grid(launch).volume() == 0) return;
  arguments_.clear();
  for (const artifact::Address* buffer : *launch.buffers())
    arguments_.push_back(reinterpret_cast<intptr_t>(frame_.on_host(*buffer)));
  for (uint32_t scalar : *launch.scalars()) arguments_.push_back(frame_.registers[scalar]);
  const int64_t scratch_bytes =
      round_up(frame_.registers[launch.scratch_bytes()], artifact::kPageSize);
  scratch_.reserve(scratch_bytes * pool_.size());

  const artifact::CpuKernel kernel = frame_.model.program->library.kernel(launch.kernel());
  const double begun = elapsed();
  int32_t bad_index = 0;
  pool_.run(frame_.grid(launch).volume(), [&](int64_t begin, int64_t end, int thread) {
    kernel(arguments_.data(), begin, end, scratch_.data() + thread * scratch_bytes, &bad_index);
  });
  if (bad_index != 0) report_bad_index(launch);
  if (options_.profile) profile_.push_back(frame_.describe(launch, begun, elapsed() - begun));
}

double Executor::elapsed() const {
  return options_.profile ? std::chrono::duration<double>(Clock::now() - start_).count() : 0;
}

}  // namespace weft
