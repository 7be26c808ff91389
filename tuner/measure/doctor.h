// What a bug report needs to say about a device: its software, whether each operation is right on it, and how
// far a few are from the floor.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tilewright/device.h"

namespace tilewright::tuner {

struct Finding {
  std::string kernel;
  std::string problem;  ///< As flags of `check`.
  std::string status;   ///< That of a `Trial`, or "not run" after the device has faulted.
  std::string message = {};
  std::optional<double> microseconds = {};
  std::optional<double> floor_microseconds = {};
};

struct Diagnosis {
  std::vector<std::pair<std::string, std::string>> facts;
  std::vector<Finding> checks, timings;

  bool is_healthy() const;
};

/// Says on stderr what it starts, so that a hang names itself.
Diagnosis diagnose(Device device, bool times);

}  // namespace tilewright::tuner
