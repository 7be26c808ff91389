// Compiled variants are kept in memory and on disk. See docs/cache.md.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "tilewright/device.h"
#include "tilewright/error.h"

namespace tilewright {

/// What to do about a variant that no cache has.
enum class MissPolicy : std::uint8_t {
  compile,
  warn,  ///< Name it on stderr, and compile it.
  fail,  ///< Throw `CacheMissError`. The compiler is never loaded.
};

/// A variant is in no cache, and the policy forbids compiling it.
class CacheMissError : public SystemError {
 public:
  using SystemError::SystemError;
};

/// Start from `cache_options()`, whose members come from the environment variables named here.
struct CacheOptions {
  /// Searched first, and the only one written. If it is empty, nothing is stored.
  /// $TILEWRIGHT_CACHE_DIR, else `tilewright` in the XDG cache folder.
  std::filesystem::path directory = {};
  /// Searched next, in order. $TILEWRIGHT_PREBUILT_DIR (separated by colons), and then, where they exist,
  /// `PROGRAM.kernels` beside the program and the installation's `share/tilewright/kernels`.
  std::vector<std::filesystem::path> prebuilt_directories = {};
  /// Of `directory`. The entries used longest ago make room. $TILEWRIGHT_CACHE_LIMIT, such as 500M.
  std::int64_t max_bytes = std::int64_t{4} << 30;
  /// $TILEWRIGHT_ON_MISS: compile, warn or fail.
  MissPolicy on_miss = MissPolicy::compile;
  /// A file that each variant is added to on first use, for `tilewright prebuild --manifest`.
  /// $TILEWRIGHT_RECORD.
  std::filesystem::path manifest = {};
};

CacheOptions cache_options();
/// From now on the environment is not consulted. Variants that are already loaded stay so.
void set_cache_options(const CacheOptions& options);

/// The same for `CacheOptions::directory` alone.
std::filesystem::path cache_directory();
void set_cache_directory(const std::filesystem::path& directory);

/// Loads every stored variant that `device` can run, for the life of the process, so that no launch waits
/// for the disk or the driver. Returns how many there are.
std::int64_t preload_kernels(Device device);

/// Counts since the process started. A warm launch changes none of them.
struct CacheCounters {
  std::int64_t compiles = 0;
  std::int64_t disk_hits = 0;
  std::int64_t memory_hits = 0;
  std::int64_t refused_misses = 0;  ///< Under `MissPolicy::fail`.
};
CacheCounters cache_counters();

}  // namespace tilewright
