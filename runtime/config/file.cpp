#include "runtime/config/file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <cctype>
#include <cerrno>
#include <map>
#include <system_error>

#include "runtime/config/json.h"
#include "runtime/config/problem.h"
#include "runtime/support/files.h"
#include "runtime/support/hash.h"
#include "runtime/support/log.h"
#include "runtime/support/text.h"
#include "tilewright/error.h"

namespace tilewright {
namespace {

namespace fs = std::filesystem;

bool is_present(const fs::path& path) {
  std::error_code unreadable;
  return fs::exists(path, unreadable);
}

template <typename Parse>
auto parse_file(const fs::path& path, Parse parse) {
  const std::string text = detail::read_file(path, max_config_bytes);
  return detail::naming(path, [&] { return parse(text); });
}

/// Where a new companion waits while its sibling is replaced.
fs::path pending_path(const fs::path& file) {
  return companion_path(file).parent_path() / ("." + detail::hash_hex(file.filename().string()) + ".pending");
}

void attach_companion(ConfigFile& file, const fs::path& path) {
  if (!is_present(path)) return;
  try {
    Companion companion = parse_file(path, parse_companion);
    file.edited_since_tuning = companion.sibling_hash != content_hash(file.own.rows);
    if (!file.edited_since_tuning) file.companion = {path, std::move(companion.table)};
  } catch (const Error& error) {
    file.companion_error = error.what();
  }
}

void replace_companion(const fs::path& pending, const fs::path& companion) {
  detail::save_file(companion, detail::read_file(pending, max_config_bytes));
  std::error_code harmless;  // It holds the same.
  fs::remove(pending, harmless);
}

/// Keeps tuners that finish together from losing each other's rows, until the file is closed.
detail::File lock_directory(const fs::path& directory) {
  detail::File file(open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), directory.string());
  // Some network file systems have no locks. Saving without one is better than losing the sweep.
  flock(file.descriptor(), LOCK_EX);
  return file;
}

ConfigFile read_existing(const fs::path& directory, const std::string& name) {
  std::optional<fs::path> path = find_config_file(directory, name);
  ConfigFile file = path ? read_config_file(*path) : ConfigFile{};
  if (!file.companion_error.empty()) {
    throw InputError(fmt::format("saving would lose what a companion holds. Mend or delete it first: {}",
                                 file.companion_error));
  }
  return file;
}

/// Its winners no longer count, but they were measured and may be wanted again.
void set_aside_companion(const fs::path& file) {
  const fs::path companion = companion_path(file);
  const fs::path old = companion.string() + ".old";
  detail::write_file_atomically(old, detail::read_file(companion, max_config_bytes));
  detail::warn(
      fmt::format("{} was edited after it was tuned, so its entries take the place of the earlier winners. "
                  "Those are kept in {}",
                  file.string(), old.string()));
}

/// A row that does not say what it was tuned for is meant for every problem.
ConfigRow with_other_problems(const ConfigRow& newer, const ConfigRow& older) {
  if (recorded(newer, "operands").empty()) return newer;
  std::vector<ConfigRow> all = each_problem(newer);
  for (ConfigRow& row : each_problem(older)) {
    if (std::ranges::none_of(all, [&](const ConfigRow& kept) { return is_same_problem(kept, row); }))
      all.push_back(std::move(row));
  }
  return {newer.m, newer.config, newer.measurement, {all.begin() + 1, all.end()}};
}

ConfigTable merged(const ConfigTable& older, const ConfigTable& newer) {
  std::map<std::int64_t, ConfigRow> by_batch_size;
  for (const ConfigRow& row : older) by_batch_size[row.m] = row;
  for (const ConfigRow& row : newer) {
    const auto [place, is_first] = by_batch_size.emplace(row.m, row);
    if (!is_first) place->second = with_other_problems(row, place->second);
  }
  ConfigTable table;
  for (auto& [m, row] : by_batch_size) table.push_back(std::move(row));
  return table;
}

}  // namespace

fs::path companion_path(const fs::path& file) { return file.parent_path() / "tilewright" / file.filename(); }

ConfigFile read_config_file(const fs::path& path) {
  ConfigFile file{{path, parse_file(path, [](std::string_view text) {
                     return is_companion(text) ? parse_companion(text).table : parse_config_table(text);
                   })}};
  ConfigFile being_saved = file;
  attach_companion(being_saved, pending_path(path));
  if (being_saved.companion) return being_saved;
  attach_companion(file, companion_path(path));
  return file;
}

std::optional<fs::path> find_config_file(const fs::path& directory, const std::string& name) {
  std::string vllm_name = name;
  std::erase(vllm_name, ' ');
  for (const fs::path& path : {directory / name, directory / vllm_name}) {
    if (is_present(path)) return path;
  }
  return std::nullopt;
}

std::string device_name_in_files(std::string_view device_name) {
  std::string name(device_name);
  std::ranges::replace_if(
      name, [](unsigned char c) { return c == ' ' || c == '/' || c == '\\' || std::iscntrl(c) != 0; }, '_');
  return name;
}

void create_config_directory(const fs::path& directory) {
  std::error_code error;
  fs::create_directories(directory, error);
  if (!error && access(directory.c_str(), W_OK | X_OK) != 0) error.assign(errno, std::generic_category());
  if (error) {
    throw SystemError(
        fmt::format("cannot save config files in {}: {}. Choose a folder that you can write to.",
                    directory.string(), error.message()));
  }
}

void check_config_file_writable(const fs::path& directory, const std::string& name) {
  create_config_directory(directory);
  for (const fs::path& file : {directory / name, companion_path(directory / name)})
    create_config_directory(detail::link_target(file).parent_path());
  read_existing(directory, name);
}

void merge_into_config_file(const fs::path& directory, const std::string& name, const ConfigTable& portable,
                            const ConfigTable& best, const std::function<bool(const Config&)>& is_usable) {
  check_config_file_writable(directory, name);
  const detail::File lock = lock_directory(directory);
  ConfigFile existing = read_existing(directory, name);
  if (existing.edited_since_tuning) set_aside_companion(existing.own.path);
  ConfigTable table = merged(existing.own.rows, portable);
  const fs::path file = directory / name;
  if (best.empty() && !is_present(companion_path(file)) && !existing.companion) {
    detail::save_file(file, print_config_table(table));
    return;
  }
  Companion companion{content_hash(table), merged(existing.preferred().rows, best.empty() ? portable : best)};
  for (ConfigRow& row : companion.table)
    std::erase_if(row.others, [&](const ConfigRow& other) { return is_usable && !is_usable(other.config); });
  // Wherever this is cut short, one of the two companions matches the sibling, so no row is lost.
  if (existing.companion && existing.companion->path == pending_path(file)) {
    replace_companion(pending_path(file), companion_path(file));
  }
  detail::write_file_atomically(pending_path(file), print_companion(companion));
  detail::save_file(file, print_config_table(table));
  replace_companion(pending_path(file), companion_path(file));
}

}  // namespace tilewright
