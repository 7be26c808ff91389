// The few configs among which an operation with an `estimate` chooses for each exact batch size.
//
// A config that wins at M = 512 may need another wave at 600, or end in a tile that is nearly empty. Asking
// the cost model afresh for each M would compile without end, so the choice is among a short list.
#pragma once

#include <atomic>

#include "dsl/operation/plan.h"

namespace tilewright::detail {

class Shortlist {
 public:
  static constexpr int most_configs = 24;
  /// Past this a last wave counts for little, and the choice stays.
  static constexpr std::int64_t largest_batch = 16384;

  /// `winners` were each the fastest that the tuner found at their keys. They must outlive it.
  Shortlist(const OperationPlan& plan, const Sizes& sizes, DeviceProperties device,
            std::span<const FileEntry* const> winners);

  Choice choose(std::int64_t m) const;

 private:
  struct Option {
    Choice choice;
    double factor = 1;  ///< What tuning says of its estimate.
  };

  Sizes sizes_at(std::int64_t m) const;
  /// Infinite where it may not serve.
  double time_of(const Option& option, std::int64_t m) const;
  std::vector<Option> defaults() const;
  void add_most_useful(std::vector<Option> pool, int count);

  const OperationPlan* plan_;
  Sizes sizes_;
  DeviceProperties device_;
  std::vector<Option> options_;
  /// For each few batch sizes, 1 more than the place of its option, once a call has asked.
  mutable std::vector<std::atomic<std::uint16_t>> chosen_;
};

}  // namespace tilewright::detail
