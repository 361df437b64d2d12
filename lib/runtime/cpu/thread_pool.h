#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <thread>
#include <vector>

namespace weft::cpu {

/// How many CPUs the process's affinity mask allows.
int available_cpus();

/// Calls body(index) for each index below `count`, on all CPUs. Once all have finished, rethrows
/// the failure with the lowest index.
void for_each_in_parallel(size_t count, const std::function<void(size_t)>& body);

/// Runs a range of tasks on the calling thread and a fixed set of workers.
///
/// Each thread starts on its own contiguous share, so that from one kernel to the next the same
/// rows stay in the same core's cache, and then helps with the shares of slower threads. Workers
/// spin briefly between jobs, because kernels follow within microseconds, and then sleep.
class ThreadPool {
 public:
  using Job = void (*)(const void* context, int64_t begin, int64_t end, int thread);

  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return static_cast<int>(shares_.size()); }

  /// Calls body(begin, end, thread) on disjoint ranges that cover [0, tasks), and waits for them.
  template <class Body>
  void run(int64_t tasks, const Body& body) {
    if (tasks <= 0) return;
    if (tasks == 1 || size() == 1) return body(0, tasks, 0);
    dispatch(tasks, &body, [](const void* context, int64_t begin, int64_t end, int thread) {
      (*static_cast<const Body*>(context))(begin, end, thread);
    });
  }

 private:
  struct alignas(128) Share {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
  };

  void dispatch(int64_t tasks, const void* context, Job job);
  void work(int thread);
  void serve(int thread);
  void start();
  void stop();
  /// A forked child has none of its parent's threads. Says whether this is one, newly.
  bool forget_if_forked();

  std::vector<Share> shares_;
  std::vector<std::thread> workers_;
  Job job_ = nullptr;
  const void* context_ = nullptr;
  int64_t grain_ = 1;
  int forks_ = 0;
  std::atomic<bool> stopping_ = false;
  // Odd while a job is open for workers to join.
  alignas(128) std::atomic<uint32_t> phase_ = 0;
  // Workers that have joined. The caller waits for these alone, never for one that is asleep.
  alignas(128) std::atomic<int> busy_ = 0;
};

}  // namespace weft::cpu
