// A GPU that runs on the CPU the assembly that the compiler emits. See docs/testing.md.
#pragma once

#include <functional>
#include <string>

#include "tilewright/device.h"

namespace tilewright::simulator {

struct Options {
  std::string target;
  unsigned seed = 1;  ///< Of the order in which warps run.
  /// Applied to each kernel's assembly as it is loaded.
  std::function<std::string(std::string)> rewrite = {};
};

/// A new device with memory of its own. A launch runs to its end, and throws `Fault` if the kernel is at
/// fault.
Device make_device(Options options);
bool is_simulated(Device device);

}  // namespace tilewright::simulator
