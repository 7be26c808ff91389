// Vector clocks, which say what is known to have happened before a point in a warp's execution.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace tilewright::simulator {

/// Something that accesses shared memory in order: a warp, or one stream of asynchronous operations.
using Agent = std::uint16_t;
/// A stretch of one agent's accesses. They count from 1.
using Epoch = std::uint32_t;

class Clock {
 public:
  Epoch seen(Agent agent) const { return agent < entries_.size() ? entries_[agent].seen : 0; }
  /// The last epoch whose writes a fence has since made visible to the asynchronous units.
  Epoch published(Agent agent) const { return agent < entries_.size() ? entries_[agent].published : 0; }

  void observe(Agent agent, Epoch epoch) {
    if (agent >= entries_.size()) entries_.resize(agent + 1);
    entries_[agent].seen = std::max(entries_[agent].seen, epoch);
  }

  void join(const Clock& other) {
    if (other.entries_.size() > entries_.size()) entries_.resize(other.entries_.size());
    for (std::size_t i = 0; i < other.entries_.size(); ++i) {
      entries_[i].seen = std::max(entries_[i].seen, other.entries_[i].seen);
      entries_[i].published = std::max(entries_[i].published, other.entries_[i].published);
    }
  }

  void publish() {
    for (Entry& entry : entries_) entry.published = entry.seen;
  }

 private:
  struct Entry {
    Epoch seen = 0;
    Epoch published = 0;
  };
  std::vector<Entry> entries_;
};

}  // namespace tilewright::simulator
