#include "runtime/cpu/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <chrono>

#include "base/support.h"

namespace weft::cpu {
namespace {

constexpr int64_t kGrainsPerShare = 8;
constexpr std::chrono::microseconds kSpinTime{500};

/// How many forks lie between the first process that ran a pool and this one.
int count_forks() {
  static int forks = 0;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++forks; });
  return forks;
}

/// Spins until `done` holds or the time is up, and says which.
template <class Condition>
bool spin_until(const Condition& done) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int spin = 0; spin < 256; ++spin) {
      if (done()) return true;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#endif
    }
    std::this_thread::yield();  // The thread that we wait for may need this CPU.
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

}  // namespace

int available_cpus() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
  return static_cast<int>(std::max(1U, std::thread::hardware_concurrency()));
}

void for_each_in_parallel(size_t count, const std::function<void(size_t)>& body) {
  std::vector<std::exception_ptr> failures(count);
  ThreadPool(available_cpus())
      .run(static_cast<int64_t>(count), [&](int64_t begin, int64_t end, int) {
        for (int64_t index = begin; index < end; ++index) {
          try {
            body(index);
          } catch (...) {
            failures[index] = std::current_exception();
          }
        }
      });
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

ThreadPool::ThreadPool(int threads) : shares_(threads), forks_(count_forks()) { start(); }

void ThreadPool::start() {
  try {
    for (int thread = 1; thread < size(); ++thread) {
      workers_.emplace_back([this, thread] { serve(thread); });
    }
  } catch (const std::system_error& error) {
    stop();
    fail("cannot start {} threads: {}", size(), error.what());
  }
}

ThreadPool::~ThreadPool() {
  forget_if_forked();
  stop();
}

bool ThreadPool::forget_if_forked() {
  if (std::exchange(forks_, count_forks()) == count_forks()) return false;
  // Their handles may name the child's own threads by now, so they are neither joined nor detached.
  for (std::thread& worker : workers_) std::construct_at(&worker);
  workers_.clear();
  busy_ = 0;
  return true;
}

void ThreadPool::stop() {
  stopping_ = true;
  phase_ += 2;
  phase_.notify_all();
  for (std::thread& worker : workers_) worker.join();
  workers_.clear();
}

void ThreadPool::dispatch(int64_t tasks, const void* context, Job job) {
  if (forget_if_forked()) start();
  job_ = job;
  context_ = context;
  grain_ = ceil_div(tasks, size() * kGrainsPerShare);
  for (int thread = 0; thread < size(); ++thread) {
    shares_[thread].next.store(ceil_div(tasks * thread, size()), std::memory_order_relaxed);
    shares_[thread].end = ceil_div(tasks * (thread + 1), size());
  }
  ++phase_;
  phase_.notify_all();
  work(0);
  ++phase_;
  while (!spin_until([&] { return busy_ == 0; })) {
  }
}

void ThreadPool::work(int thread) {
  for (int offset = 0; offset < size(); ++offset) {
    Share& share = shares_[(thread + offset) % size()];
    while (share.next.load(std::memory_order_relaxed) < share.end) {
      const int64_t begin = share.next.fetch_add(grain_, std::memory_order_relaxed);
      if (begin < share.end) job_(context_, begin, std::min(begin + grain_, share.end), thread);
    }
  }
}

void ThreadPool::serve(int thread) {
  uint32_t seen = 0;
  while (!stopping_) {
    if (!spin_until([&] { return phase_ != seen; })) phase_.wait(seen);
    seen = phase_;
    if (seen % 2 == 0) continue;
    // Join first, then look again: either the caller sees us, or we see that the job has closed.
    ++busy_;
    if (phase_ == seen) work(thread);
    --busy_;
  }
}

}  // namespace weft::cpu
