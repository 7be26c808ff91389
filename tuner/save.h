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

/// With no companion, which would claim that they had been timed on our kernel.
void save_portable_winners(const Workload& workload, const std::vector<Winners>& winners,
                           const std::filesystem::path& file);

}  // namespace tilewright::tuner
