#pragma once

#include <vector>

#include "tests/simulator/clock.h"

namespace tilewright::simulator {

/// A hardware barrier, which counts warps.
class Barrier {
 public:
  /// A warp that waits passes its clock as `waiter`, and goes on when `generation` has changed.
  void arrive(const Clock& clock, Clock* waiter) {
    gathered_.join(clock);
    if (waiter != nullptr) waiters_.push_back(waiter);
    ++arrived_;
  }

  /// Opens if `expected` warps have arrived.
  bool open_at(int expected) {
    if (arrived_ == 0 || arrived_ < expected) return false;
    for (Clock* waiter : waiters_) waiter->join(gathered_);
    waiters_.clear();
    gathered_ = {};
    arrived_ = 0;
    ++generation_;
    return true;
  }

  int arrived() const { return arrived_; }
  std::uint64_t generation() const { return generation_; }

 private:
  Clock gathered_;
  std::vector<Clock*> waiters_;
  int arrived_ = 0;
  std::uint64_t generation_ = 0;
};

}  // namespace tilewright::simulator
