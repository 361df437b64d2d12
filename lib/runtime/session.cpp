#include "runtime/executor.h"

namespace weft {
namespace {

constexpr int kMaxThreads = 1024;

int thread_count(const SessionOptions& options) {
  if (options.threads < 0 || options.threads > kMaxThreads)
    fail("a session takes 1 to {} threads, not {}", kMaxThreads, options.threads);
  return options.threads > 0 ? options.threads : cpu::available_cpus();
}

}  // namespace

/// Checks a caller's tensors against the signature, and hands them to an executor.
class Session::State {
 public:
  State(std::shared_ptr<const Model::State> model, const SessionOptions& options)
      : model_(std::move(model)),
        program_(*model_->program),
        main_(*program_.header.main()),
        pool_(thread_count(options)),
        executor_(*model_, main_, pool_, options),
        input_shapes_(program_.inputs.size()),
        operands_(program_.inputs.size()),
        output_shapes_(program_.outputs.size()),
        output_memory_(program_.outputs.size()),
        outputs_(program_.outputs.size()),
        measures_(contains(*main_.steps_type(), artifact::Step::Measure)) {}

  std::span<const TensorView> run(std::span<const TensorView> inputs,
                                  std::span<const OutputMemory> wanted) {
    if (inputs.size() != operands_.size())
      fail("the model takes {} inputs, and {} were given", operands_.size(), inputs.size());
    for (size_t index = 0; index < inputs.size(); ++index) take_input(index, inputs[index]);
    if (!planned_) plan();
    choose_destinations(inputs, wanted);
    size_t index = 0;
    for (const Operand& output : executor_.run(operands_, destinations_)) {
      outputs_[index] = {program_.outputs[index].type, shape_of_output(index), output.host};
      DeviceMemory& memory = output_memory_[index];
      if (output.device) {
        if (!memory.state || memory.state->buffer.handle() != output.device.buffer.handle()) {
          memory.state = std::make_shared<const DeviceMemory::State>(output.device.buffer);
        }
        outputs_[index].data = memory.mapped();
        outputs_[index].device_memory = &memory;
      }
      ++index;
    }
    for (index = 0; index < wanted.size(); ++index) deliver(index, wanted[index]);
    if (main_.caches() != nullptr)
      set_cache_length(executor_.registers()[main_.next_cache_length()]);
    return outputs_;
  }

  int64_t cache_length() const { return cache_length_; }
  void set_cache_length(int64_t length) {
    cache_length_ = length;
    planned_ = false;
  }

  std::span<const LaunchProfile> profile() const { return executor_.profile(); }
  size_t output_count() const { return outputs_.size(); }

 private:
  void take_input(size_t index, const TensorView& given) {
    const TensorInfo& wanted = program_.inputs[index];
    if (given.type != wanted.type || given.shape.size() != wanted.shape.size()) {
      fail("input '{}' must be {}, and is {}", wanted.name, describe(wanted), describe(given));
    }
    if (!std::ranges::equal(given.shape, input_shapes_[index])) {
      input_shapes_[index].assign(given.shape.begin(), given.shape.end());
      planned_ = false;
    }
    operands_[index] = {static_cast<const char*>(given.data)};
    const DeviceMemory* memory = given.device_memory;
    if (memory != nullptr && memory->size() < byte_size(given.type, given.shape)) {
      fail("input '{}' is {}, and its device memory has {} bytes", wanted.name, describe(given),
           memory->size());
    }
    if (memory != nullptr && memory->state &&
        memory->state->buffer.device() == program_.device_named(wanted.device)) {
      operands_[index].device = {memory->state->buffer};
    } else if (given.data == nullptr && byte_size(given.type, given.shape) > 0) {
      fail("input '{}' has no data{}", wanted.name,
           memory != nullptr ? " on " + wanted.device : "");
    }
  }

  std::span<const int64_t> shape_of_output(size_t index) {
    output_shapes_[index].clear();
    for (const artifact::Extent* extent : *main_.outputs()->Get(index)->shape())
      output_shapes_[index].push_back(executor_.registers()[extent->value()]);
    return output_shapes_[index];
  }

  void check_output(size_t index, const OutputMemory& memory) {
    const TensorView result{program_.outputs[index].type, shape_of_output(index)};
    if (memory.type == result.type && std::ranges::equal(memory.shape, result.shape)) return;
    fail("output '{}' is {}, and its memory is {}{}", program_.outputs[index].name,
         describe(result), memory.type, memory.shape);
  }

  /// Kernels write to the caller's memory if the shapes are known beforehand.
  void choose_destinations(std::span<const TensorView> inputs,
                           std::span<const OutputMemory> wanted) {
    destinations_.clear();
    for (const OutputMemory& memory : wanted) {
      const size_t index = destinations_.size();
      destinations_.push_back(measures_ ? nullptr : static_cast<char*>(memory.data));
      if (memory.data == nullptr) continue;
      const auto overlaps = [&](const auto& other) {
        const auto [own, others] = std::pair(reinterpret_cast<intptr_t>(memory.data),
                                             reinterpret_cast<intptr_t>(other.data));
        return other.data != nullptr &&
               std::max(own, others) < std::min(own + byte_size(memory.type, memory.shape),
                                                others + byte_size(other.type, other.shape));
      };
      if (std::ranges::any_of(inputs, overlaps) ||
          std::ranges::any_of(wanted.first(index), overlaps))
        fail("the memory for output '{}' overlaps another tensor", program_.outputs[index].name);
      if (!measures_) check_output(index, memory);
    }
  }

  void deliver(size_t index, const OutputMemory& memory) {
    TensorView& result = outputs_[index];
    if (memory.data == nullptr || memory.data == result.data) return;
    check_output(index, memory);
    const int64_t bytes = byte_size(result.type, result.shape);
    if (result.device_memory != nullptr) {
      result.device_memory->read(memory.data, bytes);
    } else {
      std::copy_n(static_cast<const char*>(result.data), bytes, static_cast<char*>(memory.data));
    }
    result = {result.type, result.shape, memory.data};
  }

  void plan() {
    shape_views_.assign(input_shapes_.begin(), input_shapes_.end());
    executor_.plan({.inputs = shape_views_, .cache_length = cache_length_});
    for (uint32_t index = 0; index < input_shapes_.size(); ++index) check_shape(index);
    planned_ = true;
  }

  void check_shape(uint32_t index) const {
    const TensorInfo& wanted = program_.inputs[index];
    const std::vector<int64_t>& shape = input_shapes_[index];
    for (uint32_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] < 0 || shape[axis] > kMaxExtent)
        fail("input '{}' has shape {}; an extent must be 0 to {}", wanted.name, shape, kMaxExtent);
      const int64_t expected =
          executor_.registers()[main_.inputs()->Get(index)->shape()->Get(axis)->value()];
      if (shape[axis] == expected) continue;
      const Extent& extent = wanted.shape[axis];
      fail("input '{}' must be {}{}, and is {}{}", wanted.name, describe(wanted),
           extent.size < 0 ? fmt::format(" with {} = {}", extent.text, expected) : "", wanted.type,
           shape);
    }
  }

  std::shared_ptr<const Model::State> model_;
  const Program& program_;
  const artifact::Function& main_;
  cpu::ThreadPool pool_;
  Executor executor_;
  bool planned_ = false;
  int64_t cache_length_ = 0;
  std::vector<std::vector<int64_t>> input_shapes_;
  std::vector<std::span<const int64_t>> shape_views_;
  std::vector<Operand> operands_;
  std::vector<std::vector<int64_t>> output_shapes_;
  std::vector<DeviceMemory> output_memory_;
  std::vector<TensorView> outputs_;
  bool measures_;
  std::vector<char*> destinations_;
};

Session::Session(const Model& model, const SessionOptions& options)
    : state_(std::make_unique<State>(model.state_, options)) {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

std::span<const TensorView> Session::run(std::span<const TensorView> inputs) {
  return state_->run(inputs, {});
}

std::span<const TensorView> Session::run(std::span<const TensorView> inputs,
                                         std::span<const OutputMemory> outputs) {
  if (outputs.size() != state_->output_count())
    fail("the model gives {} outputs, and there is room for {}", state_->output_count(),
         outputs.size());
  return state_->run(inputs, outputs);
}

int64_t Session::cache_length() const { return state_->cache_length(); }

void Session::truncate_cache(int64_t length) {
  if (length < 0 || length > cache_length())
    fail("cannot cut a cache of {} positions to {}", cache_length(), length);
  state_->set_cache_length(length);
}

std::span<const LaunchProfile> Session::profile() const { return state_->profile(); }

}  // namespace weft
