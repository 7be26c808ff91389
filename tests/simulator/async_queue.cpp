#include "tests/simulator/async_queue.h"

namespace tilewright::simulator {

void AsyncQueue::issue(Mask lanes, std::function<void(Mask)> effect) {
  operations_.push_back({lanes, ++issued_, std::move(effect)});
  for_each_lane(lanes, [&](int lane) { last_of_lane_[lane] = issued_; });
}

void AsyncQueue::append_to(Epoch epoch, std::function<void()> effect) {
  Operation& operation = operations_[epoch - operations_.front().epoch];
  operation.effect = [first = std::move(operation.effect), second = std::move(effect)](Mask lanes) {
    first(lanes);
    second();
  };
}

void AsyncQueue::commit(Mask lanes) { commits_.push_back({lanes, issued_}); }

void AsyncQueue::wait(Mask lanes, int newest, Clock& clock) {
  std::array<int, 64> groups_seen{};
  for (auto commit = commits_.rbegin(); commit != commits_.rend(); ++commit) {
    Mask due = 0;
    for_each_lane(commit->lanes & lanes, [&](int lane) {
      if (groups_seen[lane]++ >= newest) due |= Mask{1} << lane;
    });
    if (due != 0) complete(due, commit->last, clock);
    commit->lanes &= ~due;
  }
  std::erase_if(commits_, [](const Commit& commit) { return commit.lanes == 0; });
}

void AsyncQueue::complete(Mask lanes, Epoch last, Clock& clock) {
  for (Operation& operation : operations_) {
    if (operation.epoch > last) break;
    if ((operation.lanes & lanes) != 0) operation.effect(operation.lanes & lanes);
    operation.lanes &= ~lanes;
  }
  while (!empty() && operations_.front().lanes == 0) operations_.pop_front();
  for_each_lane(lanes, [&](int lane) { clock.observe(agent_, std::min(last, last_of_lane_[lane])); });
}

}  // namespace tilewright::simulator
