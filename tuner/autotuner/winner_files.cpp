#include "tuner/autotuner/winner_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "runtime/config/file.h"
#include "runtime/config/problem.h"
#include "runtime/support/files.h"
#include "runtime/support/fork.h"
#include "runtime/support/hash.h"
#include "runtime/support/log.h"
#include "tilewright/cache.h"
#include "tilewright/error.h"
#include "tuner/search/journal.h"

namespace tilewright::tuner {
namespace {

namespace fs = std::filesystem;

/// One key may be used with several variants of a kernel, such as for aligned tensors and for others.
constexpr std::size_t most_rows = 16;
/// In a cache.
constexpr std::string_view tuned_folder = "tuned";

/// Short and safe in a file's name, and different for different texts.
std::string in_file_name(std::string_view text) {
  constexpr std::size_t longest = 60;
  std::string safe(text.substr(0, longest));
  std::ranges::replace_if(
      safe,
      [](unsigned char c) {
        return (c >= 128 || std::isalnum(c) == 0) &&
               std::string_view("_-=,.").find(c) == std::string_view::npos;
      },
      '_');
  return safe == text ? safe : safe + "~" + detail::hash_hex(text).substr(0, 16);
}

}  // namespace

WinnerFiles::WinnerFiles(std::string name, const std::vector<Config>& configs, fs::path directory)
    : name_(std::move(name)), directory_(std::move(directory)) {
  std::string keys;
  for (const Config& config : configs) keys += key_of(config) + ";";
  configs_hash_ = detail::hash_hex(keys);
}

std::string WinnerFiles::file_name(Device device, std::string_view key) const {
  return fmt::format("{}{},key={},device_name={}.json", own_kernel_prefix, in_file_name(name_),
                     in_file_name(key), device_name_in_files(device.properties().name));
}

fs::path WinnerFiles::directory() const {
  if (!directory_.empty()) return directory_;
  const fs::path cache = cache_directory();
  return cache.empty() ? cache : cache / tuned_folder;
}

ConfigTable WinnerFiles::current_rows(const fs::path& folder, const std::string& name) const {
  const std::optional<fs::path> path = find_config_file(folder, name);
  if (!path) return {};
  try {
    ConfigTable rows = read_config_file(*path).preferred().rows;
    std::erase_if(rows, [&](const ConfigRow& row) {
      return row.measurement && recorded(row, "configs") != configs_hash_;
    });
    return rows;
  } catch (const Error& error) {
    detail::warn_once(error.what(), fmt::format("{} ignores a stored winner: {}", name_, error.what()));
    return {};
  }
}

std::vector<StoredWinner> WinnerFiles::read(Device device, std::string_view key) const {
  std::vector<fs::path> folders = config_directories();
  if (const fs::path first = directory(); !first.empty()) folders.insert(folders.begin(), first);
  for (const fs::path& prebuilt : cache_options().prebuilt_directories)
    folders.push_back(prebuilt / tuned_folder);
  std::vector<StoredWinner> winners;
  for (const fs::path& folder : folders) {
    for (const ConfigRow& row : current_rows(folder, file_name(device, key)))
      winners.push_back({row.config, std::string(recorded(row, "code")),
                         std::string(recorded(row, "default_code")), std::string(recorded(row, "launch"))});
  }
  return winners;
}

void WinnerFiles::store(Device device, std::string_view key, const StoredWinner& winner,
                        Measurement measured) const {
  const fs::path folder = directory();
  if (folder.empty()) return;
  const std::string name = file_name(device, key);
  measured.provenance = {{"configs", configs_hash_},
                         {"code", winner.code},
                         {"default_code", winner.default_code},
                         {"launch", winner.launch}};
  ConfigTable rows = {{0, winner.config, measured}};
  for (ConfigRow& row : current_rows(folder, name)) {
    const std::string_view theirs = recorded(row, "default_code");
    if (theirs.empty() || theirs == winner.default_code || rows.size() == most_rows) continue;
    row.m = std::ssize(rows);
    rows.push_back(std::move(row));
  }
  try {
    const detail::ForkDelay delay;  // A child would inherit the lock on the folder, and never release it.
    // These are all of its rows, and a damaged file must not stand in the way.
    std::error_code missing;
    fs::remove(detail::link_target(folder / name), missing);
    merge_into_config_file(folder, name, rows, rows);
  } catch (const Error& error) {
    detail::warn_once("winners " + folder.string(),
                      fmt::format("{} keeps its winners in memory only: {}", name_, error.what()));
  }
}

}  // namespace tilewright::tuner
