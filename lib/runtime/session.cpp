#include <chrono>

#include "base/support.h"
#include "runtime/cpu/pages.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/model.h"

namespace weft {
namespace {

constexpr int kMaxThreads = 1024;

int thread_count(const SessionOptions& options) {
  if (options.threads < 0 || options.threads > kMaxThreads) {
    fail("a session takes 1 to {} threads, not {}", kMaxThreads, options.threads);
  }
  return options.threads > 0 ? options.threads : cpu::available_cpus();
}

}  // namespace

class Session::State {
 public:
  State(std::shared_ptr<const Model::State> model, const SessionOptions& options)
      : model_(std::move(model)),
        header_(model_->reader.header()),
        profiling_(options.profile),
        pool_(thread_count(options)),
        input_shapes_(model_->inputs.size()),
        input_data_(model_->inputs.size()),
        output_shapes_(model_->outputs.size()),
        outputs_(model_->outputs.size()) {}

  std::span<const TensorView> run(std::span<const TensorView> inputs) {
    if (take_inputs(inputs)) plan();
    arena_.reserve(registers_[header_.arena_bytes()]);
    profile_.clear();
    if (profiling_) start_ = Clock::now();
    for (uint32_t step = 0; step < header_.steps()->size(); ++step) {
      if (header_.steps_type()->Get(step) == artifact::Step::Launch) {
        launch(*header_.steps()->GetAs<artifact::Launch>(step));
      } else {
        const auto& copy = *header_.steps()->GetAs<artifact::Copy>(step);
        std::copy_n(resolve(*copy.from()), registers_[copy.bytes()],
                    const_cast<char*>(resolve(*copy.to())));
      }
    }
    for (uint32_t index = 0; index < outputs_.size(); ++index) {
      outputs_[index] = {model_->outputs[index].type, output_shapes_[index],
                         resolve(*header_.outputs()->Get(index)->address())};
    }
    return outputs_;
  }

  std::span<const LaunchProfile> profile() const { return profile_; }

 private:
  using Clock = std::chrono::steady_clock;

  /// Checks types and ranks, and says whether the shapes need a new plan.
  bool take_inputs(std::span<const TensorView> inputs) {
    if (inputs.size() != input_shapes_.size()) {
      fail("the model takes {} inputs, and {} were given", input_shapes_.size(), inputs.size());
    }
    bool fed_back = false;
    for (size_t index = 0; index < inputs.size(); ++index) {
      const TensorView& given = inputs[index];
      const TensorInfo& wanted = model_->inputs[index];
      if (given.type != wanted.type || given.shape.size() != wanted.shape.size()) {
        fail("input '{}' must be {}, and is {}", wanted.name, describe(wanted), describe(given));
      }
      if (given.data == nullptr && byte_size(given.type, given.shape) > 0) {
        fail("input '{}' has no data", wanted.name);
      }
      if (!std::ranges::equal(given.shape, input_shapes_[index])) {
        input_shapes_[index].assign(given.shape.begin(), given.shape.end());
        planned_ = false;
      }
      input_data_[index] = static_cast<const char*>(given.data);
      fed_back = fed_back || arena_.holds(given.data);
    }
    // An output of the last run is now an input, so this run must write somewhere else.
    if (fed_back) std::swap(arena_, other_arena_);
    return !planned_;
  }

  void plan() {
    shape_views_.assign(input_shapes_.begin(), input_shapes_.end());
    artifact::run_shape_program(header_, shape_views_, registers_);
    for (uint32_t index = 0; index < input_shapes_.size(); ++index) check_shape(index);
    for (const artifact::Check* check : *header_.checks()) {
      if (registers_[check->condition()] == 0) {
        fail("the input shapes {} do not fit the model: {}", fmt::join(input_shapes_, ", "),
             check->message()->string_view());
      }
    }
    for (uint32_t index = 0; index < output_shapes_.size(); ++index) {
      output_shapes_[index].clear();
      for (const artifact::Extent* extent : *header_.outputs()->Get(index)->shape()) {
        output_shapes_[index].push_back(registers_[extent->value()]);
      }
    }
    planned_ = true;
  }

  void check_shape(uint32_t index) const {
    const TensorInfo& wanted = model_->inputs[index];
    const std::vector<int64_t>& shape = input_shapes_[index];
    for (uint32_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] < 0 || shape[axis] > kMaxExtent) {
        fail("input '{}' has shape {}; an extent must be 0 to {}", wanted.name, shape, kMaxExtent);
      }
      const int64_t expected =
          registers_[header_.inputs()->Get(index)->shape()->Get(axis)->value()];
      if (shape[axis] == expected) continue;
      const Extent& extent = wanted.shape[axis];
      fail("input '{}' must be {}{}, and is {}{}", wanted.name, describe(wanted),
           extent.size < 0 ? fmt::format(" with {} = {}", extent.text, expected) : "", wanted.type,
           shape);
    }
  }

  const char* resolve(const artifact::Address& address) const {
    if (address.space() == artifact::Space::Input) return input_data_[address.index()];
    const bool is_weight = address.space() == artifact::Space::Weights;
    return (is_weight ? model_->weights.data() : arena_.data()) + registers_[address.index()];
  }

  void launch(const artifact::Launch& step) {
    arguments_.clear();
    for (const artifact::Address* buffer : *step.buffers()) {
      arguments_.push_back(reinterpret_cast<intptr_t>(resolve(*buffer)));
    }
    for (uint32_t scalar : *step.scalars()) arguments_.push_back(registers_[scalar]);
    const int64_t scratch_bytes = round_up(registers_[step.scratch_bytes()], artifact::kPageSize);
    scratch_.reserve(scratch_bytes * pool_.size());

    const artifact::CpuKernel kernel = model_->library.kernel(step.kernel());
    const Clock::time_point begun = profiling_ ? Clock::now() : start_;
    int32_t bad_index = 0;
    pool_.run(registers_[step.tasks()], [&](int64_t begin, int64_t end, int thread) {
      kernel(arguments_.data(), begin, end, scratch_.data() + thread * scratch_bytes, &bad_index);
    });
    if (bad_index != 0) fail("an index is out of range in {}", step.source()->string_view());
    if (!profiling_) return;
    using Seconds = std::chrono::duration<double>;
    profile_.push_back({header_.kernels()->Get(step.kernel())->string_view(),
                        step.source()->string_view(), Seconds(begun - start_).count(),
                        Seconds(Clock::now() - begun).count(), registers_[step.operations()],
                        registers_[step.bytes()]});
  }

  std::shared_ptr<const Model::State> model_;
  const artifact::Header& header_;
  bool profiling_;
  bool planned_ = false;
  cpu::ThreadPool pool_;
  cpu::Pages arena_;
  cpu::Pages other_arena_;
  cpu::Pages scratch_;
  std::vector<std::vector<int64_t>> input_shapes_;
  std::vector<std::span<const int64_t>> shape_views_;
  std::vector<const char*> input_data_;
  std::vector<int64_t> registers_;
  std::vector<int64_t> arguments_;
  std::vector<std::vector<int64_t>> output_shapes_;
  std::vector<TensorView> outputs_;
  Clock::time_point start_;
  std::vector<LaunchProfile> profile_;
};

Session::Session(const Model& model, const SessionOptions& options)
    : state_(std::make_unique<State>(model.state_, options)) {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

std::span<const TensorView> Session::run(std::span<const TensorView> inputs) {
  return state_->run(inputs);
}

std::span<const LaunchProfile> Session::profile() const { return state_->profile(); }

}  // namespace weft
