// `config time`: whether the winners in config files are still as fast as when they were tuned.
#pragma once

#include "tuner/operations/config_files.h"

namespace tilewright::tuner {

constexpr double tolerated_ratio = 1.10;

struct RetimedEntry {
  std::filesystem::path path;
  TunedEntry entry;
  KernelReport report = {};
  std::string fault = {};
  std::optional<double> microseconds = {};

  bool is_runnable() const { return entry.workload && fault.empty(); }
  bool is_slower() const { return microseconds > tolerated_ratio * entry.microseconds; }
  std::string status() const {
    if (!entry.workload) return "skipped";
    if (!fault.empty()) return "failed";
    return is_slower() ? "slower" : "ok";
  }
};

/// Every winner in the files, or folders of them, that was tuned on such a device.
std::vector<RetimedEntry> time_again(const std::vector<std::string>& paths, Device device);

}  // namespace tilewright::tuner
