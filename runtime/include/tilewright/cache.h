// Compiled variants are kept in memory and on disk.
#pragma once

#include <cstdint>
#include <filesystem>

namespace tilewright {

/// What `set_cache_directory` was given, else $TILEWRIGHT_CACHE_DIR, else `tilewright` in the XDG cache
/// folder. Empty if there is none, and then nothing is stored.
std::filesystem::path cache_directory();
void set_cache_directory(const std::filesystem::path& directory);

/// Counts since the process started. A warm launch changes none of them.
struct CacheCounters {
  std::int64_t compiles = 0;
  std::int64_t disk_hits = 0;
  std::int64_t memory_hits = 0;
};
CacheCounters cache_counters();

}  // namespace tilewright
