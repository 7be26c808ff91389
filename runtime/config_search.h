// Finding a config file on the search path.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "runtime/config_file.h"

namespace tilewright {

/// The table to use, from the first folder of `config_directories()` that has the file, itself or in a
/// `triton_X_Y_Z` folder. `alias` is the name with another name of the same device. A miss warns once.
std::optional<StoredTable> find_config_table(const std::string& name, const std::string& alias = "");

/// Each folder of the search path, followed by its `triton_X_Y_Z` folders, the newest first.
std::vector<std::filesystem::path> searched_folders();

/// The first folder of the search path, unless that is an installation's own, which an upgrade replaces.
std::optional<std::filesystem::path> default_save_directory();

/// Changes whenever the search path is set, so that what was read before can be told from what is current.
std::uint64_t config_generation();

}  // namespace tilewright
