#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "tilewright/call.h"

namespace tilewright::tuner {

/// The calls that make up one run of a kernel, in order. Most kernels have one.
struct Launches {
  Launches() = default;
  Launches(Call only) { calls.push_back(std::move(only)); }
  Launches(std::vector<Call> all) : calls(std::move(all)) {}

  void launch(const Stream& stream) const {
    for (const Call& call : calls) call.launch(stream);
  }

  /// The most that any of them takes, and all their remarks.
  KernelReport prepare(Device device) const {
    KernelReport most;
    for (const Call& call : calls) {
      const KernelReport report = call.prepare(device);
      for (const auto figure : {&KernelReport::threads, &KernelReport::shared_bytes, &KernelReport::registers,
                                &KernelReport::spilled_bytes})
        most.*figure = std::max(most.*figure, report.*figure);
      most.remarks.insert(most.remarks.end(), report.remarks.begin(), report.remarks.end());
    }
    return most;
  }

  std::vector<Call> calls;
};

}  // namespace tilewright::tuner
