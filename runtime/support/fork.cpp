#include "runtime/support/fork.h"

#include <pthread.h>

#include <memory>
#include <set>

namespace tilewright::detail {
namespace {

/// The calling thread's delays, which may nest.
thread_local int delays = 0;

struct Gate {
  std::mutex queue;  ///< A fork holds it while it waits, so that new delays cannot keep it waiting for ever.
  std::shared_mutex open;
  std::mutex listing;
  std::set<std::shared_mutex*> mutexes;
};

Gate& gate() {
  static auto& instance = *new Gate;  // Never destroyed: threads may outlive main.
  return instance;
}

void before_fork() {
  gate().queue.lock();
  gate().open.lock();
  gate().listing.lock();
}

void in_parent() {
  gate().listing.unlock();
  gate().open.unlock();
  gate().queue.unlock();
}

void in_child() {
  std::construct_at(&gate().queue);
  std::construct_at(&gate().open);
  std::construct_at(&gate().listing);
  for (std::shared_mutex* mutex : gate().mutexes) std::construct_at(mutex);
}

[[maybe_unused]] const int registered = pthread_atfork(before_fork, in_parent, in_child);

void begin_delay() {
  if (delays++ > 0) return;
  const std::scoped_lock turn(gate().queue);
  gate().open.lock_shared();
}

void end_delay() {
  if (--delays == 0) gate().open.unlock_shared();
}

}  // namespace

ForkDelay::ForkDelay() { begin_delay(); }

ForkDelay::~ForkDelay() { end_delay(); }

ForkSafeMutex::ForkSafeMutex() {
  const std::scoped_lock lock(gate().listing);
  gate().mutexes.insert(&mutex_);
}

ForkSafeMutex::~ForkSafeMutex() {
  const std::scoped_lock lock(gate().listing);
  gate().mutexes.erase(&mutex_);
}

void ForkSafeMutex::lock() {
  begin_delay();
  mutex_.lock();
}

void ForkSafeMutex::unlock() {
  mutex_.unlock();
  end_delay();
}

}  // namespace tilewright::detail
