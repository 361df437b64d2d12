#include "runtime/executor.h"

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
  State(std::shared_ptr<const Model::State> loaded, const SessionOptions& options)
      : model(std::move(loaded)),
        pool(thread_count(options)),
        executor(*model, *model->program->header.main(), pool, options.profile) {}

  std::shared_ptr<const Model::State> model;
  cpu::ThreadPool pool;
  Executor executor;
};

Session::Session(const Model& model, const SessionOptions& options)
    : state_(std::make_unique<State>(model.state_, options)) {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

std::span<const TensorView> Session::run(std::span<const TensorView> inputs) {
  return state_->executor.run(inputs);
}

std::span<const LaunchProfile> Session::profile() const { return state_->executor.profile(); }

}  // namespace weft
