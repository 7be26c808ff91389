// The process's one cache, and where it keeps its files.
#include "tilewright/cache.h"

#include <mutex>
#include <optional>

#include "runtime/cache/executables.h"

namespace tilewright {
namespace {

struct ProcessCache {
  detail::ExecutableCache executables{detail::call_installed_compiler};
  std::mutex mutex;
  std::optional<std::filesystem::path> chosen_directory;
};

ProcessCache& process_cache() {
  static auto& cache = *new ProcessCache;  // Never destroyed: threads may outlive main.
  return cache;
}

}  // namespace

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

CacheCounters cache_counters() { return process_cache().executables.counters(); }

std::shared_ptr<const detail::Executable> detail::load_executable(const Trace& trace, Device device) {
  return process_cache().executables.get(trace, RuntimeAccess::backend(device), DiskCache(cache_directory()));
}

}  // namespace tilewright
