// Finding a config file on the search path.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runtime/config/file.h"
#include "runtime/config/problem.h"

namespace tilewright {

/// A table from each folder of `config_directories()` that has the file, itself or in a `triton_X_Y_Z`
/// folder, up to the first that is empty. `alias` is the name with another name of the same device. The
/// first miss in a process warns.
std::vector<StoredTable> find_config_tables(const std::string& name, const std::string& alias = "");
/// That warning, which names the files on the search path that are most like it.
std::string describe_miss(const std::string& name);

struct FoundRow {
  ConfigRow row;  ///< With no others.
  std::filesystem::path path;
  Likeness likeness = Likeness::unknown;
};

/// The rows of those tables that may serve a problem. Of two for one batch size, the better comes first.
std::vector<FoundRow> rows_for_problem(const std::vector<StoredTable>& tables, const UnnamedFlags& problem);

/// Each folder of the search path, followed by its `triton_X_Y_Z` folders, the newest first.
std::vector<std::filesystem::path> searched_folders();

/// The first folder of the search path, unless that is an installation's own, which an upgrade replaces.
std::optional<std::filesystem::path> default_save_directory();

/// Puts it first. Returns whether it was searched already.
bool put_on_search_path(const std::filesystem::path& directory);

/// Changes whenever the search path is set, so that what was read before can be told from what is current.
std::uint64_t config_generation();

}  // namespace tilewright
