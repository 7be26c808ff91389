// From a search's winners to a config file and its companion.
#pragma once

#include <filesystem>

#include "runtime/config/table.h"
#include "tuner/search/result.h"
#include "tuner/workload.h"

namespace tilewright::tuner {

/// Types and layouts change the times, yet are not all in the file's name.
std::string describe_operands(const std::vector<Operand>& operands);

/// Merges them into the workload's file in `directory`, and returns its path.
std::filesystem::path save_winners(const Workload& workload, const DeviceProperties& device,
                                   const std::vector<Winners>& winners,
                                   const std::filesystem::path& directory);

/// For an engine's kernel: a companion would claim that the rows had been timed on ours.
void save_without_companion(const ConfigTable& rows, const std::filesystem::path& file);

}  // namespace tilewright::tuner
