#pragma once

#include <atomic>
#include <future>
#include <map>
#include <mutex>

#include "runtime/cache/disk.h"
#include "runtime/compiler_library.h"
#include "tilewright/cache.h"

namespace tilewright::detail {

/// Finds a variant in memory, else on disk, else compiles it.
/// It owns none of them: a variant is unloaded when its last user drops it.
class ExecutableCache {
 public:
  using Compiler = std::function<void(const compiler::Request*, compiler::Result*)>;
  using Pointer = std::shared_ptr<const Executable>;

  explicit ExecutableCache(Compiler compiler) : compiler_(std::move(compiler)) {}

  /// Threads that ask at once share one compile, and its failure, which is then forgotten.
  Pointer get(const Trace& trace, DeviceBackend& device, const DiskCache& disk);
  CacheCounters counters() const;

 private:
  struct Slot {
    std::weak_ptr<const Executable> loaded;
    std::shared_future<Pointer> pending;  ///< Valid while a thread is making it.
  };

  Pointer make(const std::string& key, const Trace& trace, DeviceBackend& device, const DiskCache& disk);
  void forget_unloaded();

  Compiler compiler_;
  std::mutex mutex_;
  std::map<std::pair<std::string, const DeviceBackend*>, Slot> slots_;
  std::size_t slots_after_sweep_ = 0;
  std::atomic<std::int64_t> compiles_ = 0;
  std::atomic<std::int64_t> disk_hits_ = 0;
  std::atomic<std::int64_t> memory_hits_ = 0;
};

}  // namespace tilewright::detail
