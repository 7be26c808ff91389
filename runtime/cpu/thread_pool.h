#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace tilewright::detail::cpu {

/// The number of CPUs in the process's affinity mask.
int available_threads();

/// Workers that help whichever threads call `for_each`. A caller works too, so it never waits for a turn.
class ThreadPool {
 public:
  using Body = std::function<void(std::int64_t begin, std::int64_t end)>;

  /// `threads` counts the caller.
  explicit ThreadPool(int threads);
  ~ThreadPool();
  /// The pool that runs kernels. It starts on first use, and again in the child of a fork.
  static ThreadPool& shared();

  /// Covers 0 to `count` with calls of `body`, handing out ranges as threads become free.
  /// If calls throw, one of the exceptions is rethrown once all calls have returned.
  void for_each(std::int64_t count, const Body& body);

 private:
  struct Job;
  void work();
  Job* open_job() const;

  std::mutex mutex_;
  std::condition_variable job_posted_;
  std::condition_variable helper_left_;
  std::vector<Job*> jobs_;
  std::atomic<std::uint64_t> posts_ = 0;  ///< Lets a worker watch for a job without the lock.
  bool stopping_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace tilewright::detail::cpu
