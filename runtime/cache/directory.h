// The files of one cache directory: one for each variant, and no index or lock to go stale.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "runtime/cache/entry.h"

namespace tilewright::detail {

struct EntryFile {
  std::filesystem::path path;
  std::int64_t bytes = 0;
  std::int64_t last_used = 0;  ///< In nanoseconds since 1970, and up to an hour behind.
};

/// Entries are code that will be run, so the directories made for them are the user's alone.
void create_private_directories(const std::filesystem::path& directory);

std::filesystem::path entry_path(const std::filesystem::path& directory, const std::string& key);

/// The most recently used first. Files that are not named as entries are left out, and so never removed.
/// A missing directory has none, and one that cannot be read is a `SystemError`.
std::vector<EntryFile> list_entries(const std::filesystem::path& directory);

/// Throws `InputError` if it is missing or damaged, and `SystemError` if it cannot be read. Both name it.
Entry read_entry(const std::filesystem::path& path);
/// Creates the directory if need be, for the user alone. Throws `SystemError`.
void write_entry(const std::filesystem::path& directory, const std::string& key, std::string_view bytes);
/// Puts off its eviction, if the directory can be written.
void mark_used(const std::filesystem::path& path);

struct Removed {
  std::int64_t files = 0;
  std::int64_t bytes = 0;
};

/// Adds it to `removed`, unless another process came first. Throws `SystemError`.
void remove_entry(const EntryFile& file, Removed& removed);
/// Removes what killed writers left, and the entries used longest ago until the rest fit `max_bytes`.
void trim_directory(const std::filesystem::path& directory, std::int64_t max_bytes, Removed& removed);

}  // namespace tilewright::detail
