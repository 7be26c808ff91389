#include "runtime/config/search.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <map>

#include "runtime/config/names.h"
#include "runtime/support/environment.h"
#include "runtime/support/files.h"
#include "runtime/support/fork.h"
#include "runtime/support/log.h"
#include "tilewright/error.h"

namespace tilewright {
namespace {

namespace fs = std::filesystem;

struct SearchPath {
  detail::ForkSafeMutex mutex;
  std::vector<fs::path> chosen;
  std::atomic<std::uint64_t> generation = 0;
};

SearchPath& search_path() {
  static SearchPath path;
  return path;
}

struct Shipped {
  fs::path directory;
  bool is_in_checkout = false;
};

/// A build tree has a link to the folder in its checkout.
Shipped shipped_configs() {
  const fs::path directory = detail::library_directory().parent_path() / "share" / "tilewright" / "configs";
  std::error_code not_a_link;
  const fs::path target = fs::read_symlink(directory, not_a_link);
  return not_a_link ? Shipped{directory} : Shipped{directory.parent_path() / target, true};
}

using Version = std::array<unsigned, 3>;

/// One to three numbers. What follows them, such as "+git1a2b" or "rc1", is passed over.
std::optional<Version> parse_version(std::string_view text, char separator) {
  Version version{};
  for (unsigned& number : version) {
    const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc()) return std::nullopt;
    text.remove_prefix(stop - text.data());
    if (!text.starts_with(separator)) break;
    text.remove_prefix(1);
  }
  return version;
}

std::optional<Version> wanted_triton_version() {
  const std::string variable = detail::environment_variable("TILEWRIGHT_TRITON_VERSION");
  if (variable.empty()) return std::nullopt;
  if (std::optional<Version> version = parse_version(variable, '.')) return version;
  throw InputError(
      fmt::format("TILEWRIGHT_TRITON_VERSION is \"{}\", but must be a version such as 3.5.1", variable));
}

/// SGLang keeps a folder for each release of Triton, under one of these.
constexpr std::array<std::string_view, 3> version_folder_parents = {"", "csgmv_configs", "configs"};

std::multimap<Version, fs::path> version_folders(const fs::path& directory) {
  constexpr std::string_view prefix = "triton_";
  std::multimap<Version, fs::path> folders;
  for (std::string_view parent : version_folder_parents) {
    for (const fs::path& path : detail::list_directory(directory / parent)) {
      const std::string folder = path.filename();
      if (!folder.starts_with(prefix)) continue;
      const std::optional<Version> version = parse_version(folder.substr(prefix.size()), '_');
      if (version) folders.emplace(*version, path);
    }
  }
  return folders;
}

/// The newest that is not past the wanted version, or else the oldest.
std::optional<fs::path> find_in_version_folders(const fs::path& directory, const std::string& name) {
  std::map<Version, fs::path> files;
  for (const auto& [version, folder] : version_folders(directory)) {
    if (const std::optional<fs::path> path = find_config_file(folder, name)) files.emplace(version, *path);
  }
  if (files.empty()) return std::nullopt;
  const std::optional<Version> wanted = wanted_triton_version();
  if (!wanted) return files.rbegin()->second;
  const auto later = files.upper_bound(*wanted);
  const auto& [version, path] = *(later == files.begin() ? later : std::prev(later));
  if (version != *wanted) {
    const std::string text = fmt::format(
        "{} is from Triton {}, {} version than {}. Tune again if it is slow.", path.string(),
        fmt::join(version, "."), version < *wanted ? "an older" : "a newer", fmt::join(*wanted, "."));
    detail::warn_once(text, text);
  }
  return path;
}

std::optional<fs::path> find_in(const fs::path& directory, const std::string& name) {
  const std::optional<fs::path> path = find_config_file(directory, name);
  return path ? path : find_in_version_folders(directory, name);
}

}  // namespace

std::string describe_miss(const std::string& name) {
  std::vector<fs::path> files;
  for (const fs::path& folder : searched_folders()) {
    for (fs::path& file : config_files_in(folder)) files.push_back(std::move(file));
  }
  std::string text = fmt::format(
      "there is no config file {}, so a cost model chooses. `tilewright tune` writes one. Other missing "
      "files are not mentioned.",
      name);
  for (const fs::path& file : near_matches(name, files)) text += "\n  near match, not used: " + file.string();
  return text;
}

std::vector<fs::path> config_directories() {
  std::scoped_lock lock(search_path().mutex);
  std::vector<fs::path> directories = search_path().chosen;
  if (directories.empty()) directories = detail::directories_in_variable("TILEWRIGHT_CONFIG_DIR");
  const Shipped shipped = shipped_configs();
  // Not under XDG_DATA_HOME, which is where an installation in ~/.local has its shipped files.
  const fs::path own = detail::xdg_directory("XDG_CONFIG_HOME", ".config") / "configs";
  if (!shipped.is_in_checkout && own.is_absolute() && std::ranges::count(directories, own) == 0)
    directories.push_back(own);
  directories.push_back(shipped.directory);
  return directories;
}

std::vector<fs::path> searched_folders() {
  std::vector<fs::path> folders;
  for (const fs::path& directory : config_directories()) {
    folders.push_back(directory);
    const std::multimap<Version, fs::path> versions = version_folders(directory);
    for (auto each = versions.rbegin(); each != versions.rend(); ++each) folders.push_back(each->second);
  }
  return folders;
}

std::optional<fs::path> default_save_directory() {
  const std::vector<fs::path> directories = config_directories();
  if (directories.size() == 1 && !shipped_configs().is_in_checkout) return std::nullopt;
  return directories.front();
}

void set_config_directories(std::vector<fs::path> directories) {
  std::scoped_lock lock(search_path().mutex);
  search_path().chosen = std::move(directories);
  ++search_path().generation;
}

bool put_on_search_path(const fs::path& directory) {
  std::vector<fs::path> directories = config_directories();
  const bool was_searched = std::ranges::any_of(directories, [&](const fs::path& searched) {
    std::error_code missing;
    return searched == directory || fs::equivalent(searched, directory, missing);
  });
  directories.pop_back();  // The shipped files are always searched.
  directories.insert(directories.begin(), directory);
  set_config_directories(directories);
  return was_searched;
}

std::uint64_t config_generation() { return search_path().generation; }

std::vector<StoredTable> find_config_tables(const std::string& name, const std::string& alias) {
  std::vector<StoredTable> tables;
  const std::vector<fs::path> directories = config_directories();
  for (const fs::path& directory : directories) {
    std::optional<fs::path> path = find_in(directory, name);
    if (!path && !alias.empty()) path = find_in(directory, alias);
    if (!path) continue;
    ConfigFile file = read_config_file(*path);
    if (!file.companion_error.empty()) {
      detail::warn_once(file.companion_error,
                        fmt::format("ignoring a companion file: {}", file.companion_error));
    }
    tables.push_back(file.preferred());
    if (tables.back().rows.empty()) break;
  }
  // Describing a miss lists every folder, so only the one that is shown is described.
  static std::atomic_flag has_missed;
  if (tables.empty() && !has_missed.test_and_set()) detail::warn_once("no config ", describe_miss(name));
  return tables;
}

std::vector<FoundRow> rows_for_problem(const std::vector<StoredTable>& tables, const UnnamedFlags& problem) {
  // The place of a row counts for more than whether it says what it was tuned for, so that a file written by
  // hand overrules a shipped one.
  std::multimap<std::tuple<bool, bool, int, Likeness>, FoundRow> ranked;
  int place = 0;
  for (const StoredTable& table : tables) {
    for (const ConfigRow& row : table.rows) {
      for (const ConfigRow& each : each_problem(row)) {
        const Likeness like = likeness(each, problem);
        if (like == Likeness::other_sizes) continue;
        ranked.insert({{like == Likeness::other_forms, gain_of(each) == Gain::negative, place, like},
                       {each, table.path, like}});
      }
      ++place;
    }
  }
  std::vector<FoundRow> found;
  found.reserve(ranked.size());
  for (auto& [rank, row] : ranked) found.push_back(std::move(row));
  return found;
}

}  // namespace tilewright
