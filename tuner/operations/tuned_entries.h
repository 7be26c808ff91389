// The winners in a config file, each with the workload that it was timed on.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/config/file.h"
#include "tuner/workload.h"

namespace tilewright::tuner {

struct TunedEntry {
  std::int64_t m = 0;
  Config config;
  double microseconds = 0;
  std::shared_ptr<const Workload> workload;  ///< Null if the file does not say enough to make it.
};

/// None if the file has no companion, or is not a library kernel's on this device.
std::vector<TunedEntry> tuned_entries(const ConfigFile& file, const DeviceProperties& device);

}  // namespace tilewright::tuner
