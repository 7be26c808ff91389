// What config files already hold, which a tune must beat before it replaces or hides it.
#pragma once

#include <cstdint>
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

}  // namespace tilewright::tuner
