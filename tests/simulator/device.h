// A GPU that runs on the CPU the code that the compiler emits: PTX, or LLVM IR for AMD. See docs/testing.md.
#pragma once

#include <functional>
#include <string>

#include "tests/simulator/bank_conflicts.h"
#include "tilewright/device.h"

namespace tilewright::simulator {

struct Options {
  std::string target;
  unsigned seed = 1;  ///< Of the order in which warps run.
  /// Applied to each kernel's code as it is loaded.
  std::function<std::string(std::string)> rewrite = {};
  /// If given, every launch on an AMD target adds to it.
  BankConflicts* bank_conflicts = nullptr;
  int largest_cluster = 8;  ///< Fewer in a part of a GPU.
};

/// A new device with memory of its own. A launch runs to its end, and throws `Fault` if the kernel is at
/// fault.
Device make_device(Options options);
bool is_simulated(Device device);

}  // namespace tilewright::simulator
