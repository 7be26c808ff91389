#include "runtime/cpu/thread_pool.h"

#include <fmt/format.h>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <exception>
#include <memory>
#include <system_error>

#include "runtime/cpu/host.h"
#include "runtime/support/log.h"

namespace tilewright::detail::cpu {
namespace {

/// Polls for about as long as waking a sleeping thread would take.
template <typename Predicate>
void spin_until(Predicate done) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(50);
  while (!done() && std::chrono::steady_clock::now() < deadline) pause_briefly();
}

}  // namespace

int available_threads() {
  std::array<cpu_set_t, 8> mask{};  // One set holds only 1,024 CPUs.
  if (sched_getaffinity(getpid(), sizeof mask, mask.data()) != 0) return 1;
  return CPU_COUNT_S(sizeof mask, mask.data());
}

struct ThreadPool::Job {
  const Body& body;
  std::int64_t count;
  std::int64_t step;
  std::atomic<std::int64_t> next = 0;
  std::atomic<int> helpers = 0;
  std::atomic_flag failed;
  std::exception_ptr failure;

  void run() {
    try {
      for (std::int64_t begin = next.fetch_add(step); begin < count; begin = next.fetch_add(step)) {
        body(begin, std::min(begin + step, count));
      }
    } catch (...) {
      next = count;
      if (!failed.test_and_set()) failure = std::current_exception();
    }
  }
};

ThreadPool::ThreadPool(int threads) {
  workers_.reserve(threads);
  try {
    for (int i = 1; i < threads; ++i) workers_.emplace_back([this] { work(); });
  } catch (const std::system_error& error) {
    warn(fmt::format("kernels will run on {} threads instead of {}, because no more could be started: {}",
                     workers_.size() + 1, threads, error.what()));
  }
}

ThreadPool::~ThreadPool() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  job_posted_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

ThreadPool& ThreadPool::shared() {
  // Never destroyed, since other threads may still launch while the process exits.
  static std::atomic<ThreadPool*> instance = nullptr;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { instance = nullptr; });
  ThreadPool* pool = instance;
  if (pool != nullptr) return *pool;
  auto fresh = std::make_unique<ThreadPool>(available_threads());
  return instance.compare_exchange_strong(pool, fresh.get()) ? *fresh.release() : *pool;
}

void ThreadPool::for_each(std::int64_t count, const Body& body) {
  if (count <= 0) return;
  if (count == 1 || workers_.empty()) return body(0, count);

  // Many ranges for each thread even out the load; more than that would only contend for the counter.
  const std::int64_t ranges = 64 * (std::ssize(workers_) + 1);
  Job job{.body = body, .count = count, .step = std::max<std::int64_t>(count / ranges, 1)};
  {
    const std::scoped_lock lock(mutex_);
    jobs_.push_back(&job);
  }
  ++posts_;
  if (count > std::ssize(workers_)) {
    job_posted_.notify_all();
  } else {
    for (std::int64_t i = 1; i < count; ++i) job_posted_.notify_one();
  }
  job.run();

  const auto alone = [&] { return job.helpers == 0; };
  spin_until(alone);
  std::unique_lock lock(mutex_);
  std::erase(jobs_, &job);
  helper_left_.wait(lock, alone);
  if (job.failure) std::rethrow_exception(job.failure);
}

ThreadPool::Job* ThreadPool::open_job() const {
  const auto found = std::ranges::find_if(jobs_, [](const Job* job) { return job->next < job->count; });
  return found == jobs_.end() ? nullptr : *found;
}

void ThreadPool::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    Job* job = nullptr;
    job_posted_.wait(lock, [&] {
      job = open_job();
      return job != nullptr || stopping_;
    });
    if (job == nullptr) return;
    ++job->helpers;
    lock.unlock();
    job->run();
    lock.lock();
    if (--job->helpers == 0) helper_left_.notify_all();

    // Launches come in bursts, so the next one is likely to arrive sooner than a sleeper could wake.
    const std::uint64_t seen = posts_;
    if (open_job() != nullptr) continue;
    lock.unlock();
    spin_until([&] { return posts_ != seen; });
    lock.lock();
  }
}

}  // namespace tilewright::detail::cpu
