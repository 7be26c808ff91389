// The process's one cache, and where it keeps its files.
#include "tilewright/cache.h"

#include <cstdlib>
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

std::filesystem::path path_in(const char* variable) {
  const char* value = std::getenv(variable);
  return value == nullptr ? "" : value;
}

}  // namespace

std::filesystem::path cache_directory() {
  ProcessCache& cache = process_cache();
  const std::scoped_lock lock(cache.mutex);
  if (cache.chosen_directory) return *cache.chosen_directory;
  if (auto named = path_in("TILEWRIGHT_CACHE_DIR"); !named.empty()) return named;
  // The XDG specification says to ignore relative paths.
  if (const auto base = path_in("XDG_CACHE_HOME"); base.is_absolute()) return base / "tilewright";
  if (const auto home = path_in("HOME"); home.is_absolute()) return home / ".cache" / "tilewright";
  return {};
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
