#pragma once

#include <array>
#include <deque>
#include <functional>

#include "tests/simulator/clock.h"

namespace tilewright::simulator {

/// One bit a lane.
using Mask = std::uint64_t;

/// A warp's asynchronous operations of one kind. None takes effect until something waits for it. Each lane
/// has its own groups, as lanes may commit and wait at different times.
class AsyncQueue {
 public:
  explicit AsyncQueue(Agent agent) : agent_(agent) {}

  Agent agent() const { return agent_; }
  /// The epoch that the next operation gets.
  Epoch next_epoch() const { return issued_ + 1; }
  bool empty() const { return operations_.empty(); }
  /// Whether the operation with this epoch, or an earlier one, has yet to take effect.
  bool is_pending(Epoch epoch) const { return !empty() && operations_.front().epoch <= epoch; }

  /// `effect` is called with lanes whose part is due, until all of `lanes` have had their turn.
  void issue(Mask lanes, std::function<void(Mask)> effect);
  /// Adds to the effect of an operation that is pending.
  void append_to(Epoch epoch, std::function<void()> effect);
  void commit(Mask lanes);
  /// Completes all but the `newest` latest groups of these lanes, which `clock` then has seen.
  void wait(Mask lanes, int newest, Clock& clock);
  /// Completes what these lanes issued up to `last`, committed or not.
  void complete(Mask lanes, Epoch last, Clock& clock);

 private:
  struct Operation {
    Mask lanes;
    Epoch epoch;
    std::function<void(Mask)> effect;
  };
  struct Commit {
    Mask lanes;
    Epoch last;
  };

  Agent agent_;
  Epoch issued_ = 0;
  std::array<Epoch, 64> last_of_lane_{};
  std::deque<Operation> operations_;
  std::deque<Commit> commits_;
};

template <typename Body>
void for_each_lane(Mask lanes, Body body) {
  for (; lanes != 0; lanes &= lanes - 1) body(__builtin_ctzll(lanes));
}

}  // namespace tilewright::simulator
