// What config files already hold, which a tune must beat before it replaces or hides it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "runtime/config/file.h"
#include "tuner/search/space.h"
#include "tuner/workload.h"

namespace tilewright::tuner {

/// Every file of the workload on the search path, in its order. With an `engine`, those in each folder's
/// subfolder of that name. One that cannot be read is passed over with a warning.
std::vector<ConfigFile> stored_files(const Workload& workload, const DeviceProperties& device,
                                     const std::string& engine);

/// The config that a launch takes now, and each file's entries for this batch size.
Incumbents stored_configs(const Workload& workload, Device device, std::int64_t m,
                          const std::vector<ConfigFile>& files);

/// For rows that were timed with no sight of each other, such as two runs'. Where `earlier` was clearly
/// faster on the same problem and device, its entries take the place of those in `later`. Returns their batch
/// sizes.
std::vector<std::int64_t> keep_faster_rows(const ConfigFile& earlier, ConfigFile& later,
                                           const Workload& workload, bool has_sizes_not_in_name);

/// The batch sizes at which `later` replaces a winner that may be another problem's, for all that they
/// record.
std::vector<std::int64_t> rows_of_unknown_problems(const ConfigFile& earlier, const ConfigFile& later);

}  // namespace tilewright::tuner
