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

void open_to_all_users(const std::filesystem::path& directory);

struct InspectedEntry {
  enum class State : std::uint8_t { usable, other_build, damaged, unreadable };

  EntryFile file;
  State state = State::usable;
  std::string target = "?";
  std::string description = {};  ///< The variant, or what is wrong.
  std::string assembler = {};

  bool is_faulty() const { return state == State::damaged || state == State::unreadable; }
};

/// Reads each of `list_entries`, and changes nothing.
std::vector<InspectedEntry> inspect_entries(const std::filesystem::path& directory);

struct Removed {
  std::int64_t files = 0;
  std::int64_t bytes = 0;
};

/// Removes what killed writers left, and the entries used longest ago until the rest fit `max_bytes`. Throws
/// `SystemError`.
Removed trim_directory(const std::filesystem::path& directory, std::int64_t max_bytes, Removed removed = {});
/// Likewise, once the damaged entries are gone, and perhaps those that this build cannot use.
Removed prune_directory(const std::filesystem::path& directory, std::int64_t max_bytes, bool other_builds);

}  // namespace tilewright::detail
