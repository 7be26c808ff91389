#include "runtime/cache/directory.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <optional>

#include "runtime/support/files.h"
#include "tilewright/error.h"

namespace tilewright::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view entry_extension = ".kernel";
constexpr std::size_t key_digits = 32;

bool is_entry_file(const fs::path& path) {
  const std::string name = path.filename();
  return name.find_first_not_of("0123456789abcdef") == key_digits &&
         name.substr(key_digits) == entry_extension;
}

std::optional<EntryFile> describe_file(const fs::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  constexpr std::int64_t last_second = 9'000'000'000;  // Later ones would overflow.
  const auto second = std::clamp<std::int64_t>(status.st_mtim.tv_sec, 0, last_second);
  return EntryFile{path, status.st_size, (second * 1'000'000'000) + status.st_mtim.tv_nsec};
}

bool is_over_an_hour_old(const EntryFile& file) {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::nanoseconds(file.last_used) < now - std::chrono::hours(1);
}

std::vector<EntryFile> list_files(const fs::path& directory, bool (*is_wanted)(const fs::path&)) {
  std::vector<EntryFile> files;
  std::error_code error;
  for (const fs::path& path : list_directory(directory, &error)) {
    if (!is_wanted(path)) continue;
    if (std::optional<EntryFile> file = describe_file(path)) files.push_back(std::move(*file));
  }
  if (error && error != std::errc::no_such_file_or_directory) {
    throw SystemError(fmt::format("cannot read the cache {}: {}", directory.native(), error.message()));
  }
  return files;
}

/// Adds it to `removed`, unless another process came first.
void remove_entry(const EntryFile& file, Removed& removed) {
  if (unlink(file.path.c_str()) == 0) {
    ++removed.files;
    removed.bytes += file.bytes;
  } else if (errno != ENOENT) {
    throw SystemError(fmt::format("cannot remove {}: {}", file.path.native(), describe_errno(errno)));
  }
}

InspectedEntry inspect(const EntryFile& file) {
  using enum InspectedEntry::State;
  try {
    const Entry entry = read_entry(file.path);
    return {file, entry.compiler == own_compiler() ? usable : other_build, entry.image.target,
            entry.signature.empty() ? entry.image.name : entry.signature, entry.image.assembler};
  } catch (const OtherFormatError& error) {
    return {.file = file, .state = other_build, .description = error.what()};
  } catch (const InputError& error) {
    return {.file = file, .state = damaged, .description = error.what()};
  } catch (const SystemError& error) {
    return {.file = file, .state = unreadable, .description = error.what()};
  }
}

}  // namespace

void create_private_directories(const fs::path& directory) {
  fs::path prefix;
  for (const fs::path& part : directory) {
    prefix /= part;
    std::error_code ignored;
    if (fs::is_directory(prefix, ignored)) continue;
    if (mkdir(prefix.c_str(), 0700) != 0 && errno != EEXIST) {
      throw SystemError(fmt::format("cannot create {}: {}", prefix.native(), describe_errno(errno)));
    }
  }
}

fs::path entry_path(const fs::path& directory, const std::string& key) {
  return directory / (key + std::string(entry_extension));
}

std::vector<EntryFile> list_entries(const fs::path& directory) {
  std::vector<EntryFile> files = list_files(directory, is_entry_file);
  std::ranges::sort(files, [](const EntryFile& a, const EntryFile& b) {
    return std::tie(b.last_used, a.path) < std::tie(a.last_used, b.path);
  });
  return files;
}

Entry read_entry(const fs::path& path) {
  const std::string bytes = read_file(path, max_entry_bytes);
  try {
    return decode_entry(path.stem().native(), bytes);
  } catch (const OtherFormatError& error) {
    throw OtherFormatError(fmt::format("{}: {}", path.native(), error.what()));
  } catch (const InputError& error) {
    throw InputError(fmt::format("the cache entry {} is damaged: {}", path.native(), error.what()));
  }
}

void write_entry(const fs::path& directory, const std::string& key, std::string_view bytes) {
  create_private_directories(directory);
  write_file_atomically(entry_path(directory, key), bytes, Durability::buffered);
}

void mark_used(const fs::path& path) {
  // Access times are often switched off. Once an hour keeps nearly all hits free of writes.
  const std::optional<EntryFile> file = describe_file(path);
  if (file && is_over_an_hour_old(*file)) utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
}

void open_to_all_users(const fs::path& directory) {
  constexpr auto read = fs::perms::group_read | fs::perms::others_read;
  fs::permissions(directory, read | fs::perms::group_exec | fs::perms::others_exec, fs::perm_options::add);
  for (const EntryFile& file : list_entries(directory)) {
    fs::permissions(file.path, read, fs::perm_options::add);
  }
}

std::vector<InspectedEntry> inspect_entries(const fs::path& directory) {
  std::vector<InspectedEntry> entries;
  for (const EntryFile& file : list_entries(directory)) {
    InspectedEntry entry = inspect(file);
    std::error_code error;
    const bool was_evicted_meanwhile = entry.is_faulty() && !fs::exists(file.path, error) && !error;
    if (!was_evicted_meanwhile) entries.push_back(std::move(entry));
  }
  return entries;
}

Removed trim_directory(const fs::path& directory, std::int64_t max_bytes, Removed removed) {
  for (const EntryFile& file : list_files(directory, is_temporary_file)) {
    if (is_over_an_hour_old(file)) remove_entry(file, removed);  // A newer one may still have a writer.
  }
  std::int64_t total = 0;
  for (const EntryFile& file : list_entries(directory)) {
    total += file.bytes;
    if (total > max_bytes || max_bytes == 0) remove_entry(file, removed);
  }
  return removed;
}

Removed prune_directory(const fs::path& directory, std::int64_t max_bytes, bool other_builds) {
  using enum InspectedEntry::State;
  Removed removed;
  for (const InspectedEntry& entry : inspect_entries(directory)) {
    if (entry.state == damaged || (other_builds && entry.state == other_build))
      remove_entry(entry.file, removed);
  }
  return trim_directory(directory, max_bytes, removed);
}

}  // namespace tilewright::detail
