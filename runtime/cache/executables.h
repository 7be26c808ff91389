#pragma once

#include <sys/types.h>

#include <atomic>
#include <future>
#include <map>
#include <set>

#include "runtime/cache/disk.h"
#include "runtime/compiler_library.h"
#include "runtime/support/fork.h"
#include "tilewright/cache.h"

namespace tilewright::detail {

/// Finds a variant in memory, else on disk, else compiles it.
/// It owns only those it preloads: any other is unloaded when its last user drops it.
class ExecutableCache {
 public:
  using Pointer = std::shared_ptr<const Executable>;

  explicit ExecutableCache(Compiler compiler) : compiler_(std::move(compiler)) {}

  /// Threads that ask at once share one compile, and its failure, which is then forgotten. Code that is too
  /// new for the driver gives way to an older target's.
  Pointer get(const Trace& trace, DeviceBackend& device, const DiskCache& disk,
              MissPolicy on_miss = MissPolicy::compile);
  /// Returns how many of the disk's entries are for this device.
  std::int64_t preload(DeviceBackend& device, const DiskCache& disk);
  CacheCounters counters() const;

 private:
  struct Slot {
    std::weak_ptr<const Executable> loaded;
    std::shared_future<Pointer> pending;  ///< Valid while a thread is making it.
    pid_t maker = 0;                      ///< That thread's process. After a fork it may be another.
  };

  Pointer share(const std::string& key, const DeviceBackend& device, const std::function<Pointer()>& make);
  Pointer get(const Trace& trace, const std::string& target, DeviceBackend& device, const DiskCache& disk,
              MissPolicy on_miss);
  Pointer load(const Entry& entry, DeviceBackend& device);
  Pointer compile(const std::string& key, const Trace& trace, const std::string& target,
                  DeviceBackend& device, const DiskCache& disk, MissPolicy on_miss);
  void forget_unloaded();

  Compiler compiler_;
  ForkSafeMutex mutex_;
  std::map<std::pair<std::string, const DeviceBackend*>, Slot> slots_;
  std::size_t slots_after_sweep_ = 0;
  std::set<Pointer> preloaded_;
  std::atomic<std::int64_t> compiles_ = 0;
  std::atomic<std::int64_t> disk_hits_ = 0;
  std::atomic<std::int64_t> memory_hits_ = 0;
  std::atomic<std::int64_t> refused_misses_ = 0;
};

}  // namespace tilewright::detail
