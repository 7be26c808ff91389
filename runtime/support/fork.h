// Only the forking thread lives on in a child, where a lock that another held would never be released.
#pragma once

#include <mutex>
#include <shared_mutex>

namespace tilewright::detail {

/// A fork by another thread waits until this is gone. For work that takes locks which are not ours.
class ForkDelay {
 public:
  ForkDelay();
  ~ForkDelay();
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
};

/// A shared mutex that is free in the child of a fork. The fork waits for a writer, and forgets the readers,
/// who so pay nothing.
class ForkSafeMutex {
 public:
  ForkSafeMutex();
  ~ForkSafeMutex();
  ForkSafeMutex(const ForkSafeMutex&) = delete;
  ForkSafeMutex& operator=(const ForkSafeMutex&) = delete;

  void lock();
  void unlock();
  void lock_shared() { mutex_.lock_shared(); }
  void unlock_shared() { mutex_.unlock_shared(); }

 private:
  std::shared_mutex mutex_;
};

}  // namespace tilewright::detail
