// From a search's winners to a config file and its companion.
#pragma once

#include <filesystem>

#include "tuner/result.h"
#include "tuner/workload.h"

namespace tilewright::tuner {

/// Merges them into the workload's file in `directory`, and returns its path.
std::filesystem::path save_winners(const Workload& workload, const DeviceProperties& device,
                                   const std::vector<Winners>& winners,
                                   const std::filesystem::path& directory);

}  // namespace tilewright::tuner
