#include "runtime/config_search.h"

#include <fmt/format.h>

#include <atomic>
#include <cstdlib>
#include <mutex>
#include <sstream>

#include "runtime/files.h"
#include "runtime/log.h"

namespace tilewright {
namespace {

namespace fs = std::filesystem;

struct SearchPath {
  std::mutex mutex;
  std::vector<fs::path> chosen;
  std::atomic<std::uint64_t> generation = 0;
};

SearchPath& search_path() {
  static SearchPath path;
  return path;
}

std::vector<fs::path> directories_from_environment() {
  const char* variable = std::getenv("TILEWRIGHT_CONFIG_DIR");
  std::istringstream list(variable != nullptr ? variable : "");
  std::vector<fs::path> directories;
  for (std::string directory; std::getline(list, directory, ':');) {
    if (!directory.empty()) directories.emplace_back(directory);
  }
  return directories;
}

/// With links followed, so that a build tree shows the source folder that it points to.
fs::path installed_directory() {
  fs::path directory = detail::library_directory().parent_path() / "share" / "tilewright" / "configs";
  std::error_code not_a_link;
  fs::path target = fs::read_symlink(directory, not_a_link);
  return not_a_link ? directory : directory.parent_path() / target;
}

}  // namespace

std::vector<fs::path> config_directories() {
  std::scoped_lock lock(search_path().mutex);
  std::vector<fs::path> directories = search_path().chosen;
  if (directories.empty()) directories = directories_from_environment();
  directories.push_back(installed_directory());
  return directories;
}

void set_config_directories(std::vector<fs::path> directories) {
  std::scoped_lock lock(search_path().mutex);
  search_path().chosen = std::move(directories);
  ++search_path().generation;
}

std::uint64_t config_generation() { return search_path().generation; }

std::optional<StoredTable> find_config_table(const std::string& name) {
  for (const fs::path& directory : config_directories()) {
    if (std::optional<fs::path> path = find_config_file(directory, name)) {
      ConfigFile file = read_config_file(*path);
      if (!file.companion_error.empty()) {
        detail::warn_once(file.companion_error,
                          fmt::format("ignoring a companion file: {}", file.companion_error));
      }
      return file.preferred();
    }
  }
  return std::nullopt;
}

}  // namespace tilewright
