// The process's one cache, and its settings.
#include "tilewright/cache.h"

#include <fmt/format.h>

#include <map>
#include <optional>

#include "runtime/cache/executables.h"
#include "runtime/cache/manifest.h"
#include "runtime/cache/options.h"
#include "runtime/support/fork.h"
#include "runtime/support/log.h"

namespace tilewright {
namespace {

struct ProcessCache {
  detail::ExecutableCache executables{detail::call_installed_compiler};
  detail::ForkSafeMutex mutex;
  std::optional<CacheOptions> chosen_options;
  std::optional<std::filesystem::path> chosen_directory;
  std::map<std::filesystem::path, detail::ManifestRecorder> recorders;
};

ProcessCache& process_cache() {
  static auto& cache = *new ProcessCache;  // Never destroyed: threads may outlive main.
  return cache;
}

detail::DiskCache disk_of(const CacheOptions& options) {
  return detail::DiskCache(options.directory, options.prebuilt_directories, options.max_bytes);
}

void record(const std::filesystem::path& manifest, const detail::Trace& trace, Device device) {
  if (manifest.empty()) return;
  ProcessCache& cache = process_cache();
  std::unique_lock lock(cache.mutex);
  detail::ManifestRecorder& recorder = cache.recorders.try_emplace(manifest, manifest).first->second;
  lock.unlock();
  recorder.record({trace, device.properties().target});
}

/// Unless the program itself chose to have no directory.
void warn_that_nothing_is_stored() {
  ProcessCache& cache = process_cache();
  const std::scoped_lock lock(cache.mutex);
  if (cache.chosen_directory) return;
  detail::warn_once(
      "no cache directory",
      "compiled kernels are kept in memory only, since HOME is not set. Set TILEWRIGHT_CACHE_DIR "
      "to a writable directory.");
}

}  // namespace

CacheOptions cache_options() {
  ProcessCache& cache = process_cache();
  const std::scoped_lock lock(cache.mutex);
  CacheOptions options = cache.chosen_options ? *cache.chosen_options : detail::default_cache_options();
  if (cache.chosen_directory) options.directory = *cache.chosen_directory;
  return options;
}

void set_cache_options(const CacheOptions& options) {
  if (options.max_bytes < 0) {
    throw InputError(fmt::format("CacheOptions::max_bytes is {}, but must be 0 or more", options.max_bytes));
  }
  const bool stores_nothing = options.directory.empty() && options.max_bytes > 0;
  const bool drops_layers =
      options.prebuilt_directories.empty() && !detail::default_prebuilt_directories().empty();
  if (stores_nothing || drops_layers) {
    detail::warn(
        fmt::format("set_cache_options replaces every setting, and was given no {}. To change only some, "
                    "start from what cache_options() returns.",
                    stores_nothing ? "directory, so nothing is stored" : "prebuilt_directories"));
  }
  ProcessCache& cache = process_cache();
  const std::scoped_lock lock(cache.mutex);
  cache.chosen_options = options;
  cache.chosen_directory = options.directory;
}

std::filesystem::path cache_directory() {
  ProcessCache& cache = process_cache();
  const std::scoped_lock lock(cache.mutex);
  return cache.chosen_directory ? *cache.chosen_directory : detail::default_cache_directory();
}

void set_cache_directory(const std::filesystem::path& directory) {
  ProcessCache& cache = process_cache();
  const std::scoped_lock lock(cache.mutex);
  cache.chosen_directory = directory;
}

std::int64_t preload_kernels(Device device) {
  return process_cache().executables.preload(RuntimeAccess::backend(device), disk_of(cache_options()));
}

CacheCounters cache_counters() { return process_cache().executables.counters(); }

std::shared_ptr<const detail::Executable> detail::load_executable(const Trace& trace, Device device) {
  const CacheOptions options = cache_options();
  try {
    auto executable = process_cache().executables.get(trace, RuntimeAccess::backend(device), disk_of(options),
                                                      options.on_miss);
    if (options.directory.empty() && cache_counters().compiles > 0) warn_that_nothing_is_stored();
    record(options.manifest, trace, device);
    return executable;
  } catch (const SystemError&) {
    // The variant is not at fault, and is just what the next prebuild needs.
    record(options.manifest, trace, device);
    throw;
  }
}

}  // namespace tilewright
