#include "runtime/executor.h"

namespace weft {

Executor::Executor(const Model::State& model, const artifact::Function& function,
                   cpu::ThreadPool& pool, bool profiling)
    : frame_{model, function},
      pool_(pool),
      profiling_(profiling),
      signature_(read_signature(function, *function.inputs())),
      input_shapes_(signature_.size()),
      output_shapes_(function.outputs()->size()),
      outputs_(function.outputs()->size()) {
  frame_.inputs.resize(signature_.size());
  for (uint32_t step = 0; step < function.steps()->size(); step = segments_.back().end) {
    segments_.push_back(segment_from(step));
    const uint8_t device = device_of(step);
    if (device != 0)
      streams_.try_emplace(device, *model.program->gpus.at(device).device, profiling);
  }
}

uint8_t Executor::device_of(uint32_t step) const {
  const artifact::Copy* copy = frame_.copy_at(step);
  return copy != nullptr ? std::max(copy->from()->device(), copy->to()->device())
                         : frame_.launch_at(step)->device();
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

std::span<const TensorView> Executor::run(std::span<const TensorView> inputs) {
  const artifact::Function& function = frame_.function;
  if (take_inputs(inputs)) plan();
  arena_.reserve(frame_.registers[function.arena_bytes()->Get(0)]);
  frame_.arena = arena_.data();
  profile_.clear();
  if (profiling_) start_ = Clock::now();
  for (const vulkan::Segment& segment : segments_) {
    if (const uint8_t device = device_of(segment.begin); device != 0) {
      streams_.at(device).recording(frame_, segment).run(frame_, elapsed(), profile_);
    } else if (const artifact::Copy* copy = frame_.copy_at(segment.begin)) {
      std::copy_n(frame_.on_host(*copy->from()), frame_.bytes(*copy->from()),
                  frame_.in_arena(*copy->to()));
    } else {
      launch_on_host(*frame_.launch_at(segment.begin));
    }
  }
  for (uint32_t index = 0; index < outputs_.size(); ++index) {
    const artifact::Tensor& output = *function.outputs()->Get(index);
    outputs_[index] = {static_cast<DType>(output.type()), output_shapes_[index],
                       frame_.on_host(*output.address())};
  }
  return outputs_;
}

/// Checks types and ranks, and says whether the shapes need a new plan.
bool Executor::take_inputs(std::span<const TensorView> inputs) {
  if (inputs.size() != signature_.size())
    fail("the model takes {} inputs, and {} were given", signature_.size(), inputs.size());
  bool fed_back = false;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const TensorView& given = inputs[index];
    const TensorInfo& wanted = signature_[index];
    if (given.type != wanted.type || given.shape.size() != wanted.shape.size()) {
      fail("input '{}' must be {}, and is {}", wanted.name, describe(wanted), describe(given));
    }
    if (given.data == nullptr && byte_size(given.type, given.shape) > 0)
      fail("input '{}' has no data", wanted.name);
    if (!std::ranges::equal(given.shape, input_shapes_[index])) {
      input_shapes_[index].assign(given.shape.begin(), given.shape.end());
      planned_ = false;
    }
    frame_.inputs[index] = static_cast<const char*>(given.data);
    fed_back = fed_back || arena_.holds(given.data);
  }
  // An output of the last run is now an input, so this run must write somewhere else.
  if (fed_back) std::swap(arena_, other_arena_);
  return !planned_;
}

void Executor::plan() {
  const artifact::Function& function = frame_.function;
  const std::vector<int64_t>& registers = frame_.registers;
  shape_views_.assign(input_shapes_.begin(), input_shapes_.end());
  artifact::run_shape_program(function, shape_views_, frame_.registers);
  for (uint32_t index = 0; index < input_shapes_.size(); ++index) check_shape(index);
  for (const artifact::Check* check : *function.checks()) {
    if (registers[check->condition()] != 0) continue;
    fail("the input shapes {} do not fit the model: {}", fmt::join(input_shapes_, ", "),
         check->message()->string_view());
  }
  for (uint32_t index = 0; index < output_shapes_.size(); ++index) {
    output_shapes_[index].clear();
    for (const artifact::Extent* extent : *function.outputs()->Get(index)->shape())
      output_shapes_[index].push_back(registers[extent->value()]);
  }
  for (auto& [device, stream] : streams_)
    stream.reserve(registers[function.arena_bytes()->Get(device)]);
  planned_ = true;
}

void Executor::check_shape(uint32_t index) const {
  const TensorInfo& wanted = signature_[index];
  const std::vector<int64_t>& shape = input_shapes_[index];
  for (uint32_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] < 0 || shape[axis] > kMaxExtent) {
      fail("input '{}' has shape {}; an extent must be 0 to {}", wanted.name, shape, kMaxExtent);
    }
    const int64_t expected =
        frame_.registers[frame_.function.inputs()->Get(index)->shape()->Get(axis)->value()];
    if (shape[axis] == expected) continue;
    const Extent& extent = wanted.shape[axis];
    fail("input '{}' must be {}{}, and is {}{}", wanted.name, describe(wanted),
         extent.size < 0 ? fmt::format(" with {} = {}", extent.text, expected) : "", wanted.type,
         shape);
  }
}

void Executor::launch_on_host(const artifact::Launch& launch) {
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
  if (profiling_) profile_.push_back(frame_.describe(launch, begun, elapsed() - begun));
}

double Executor::elapsed() const {
  return profiling_ ? std::chrono::duration<double>(Clock::now() - start_).count() : 0;
}

}  // namespace weft
