#include "runtime/cache/executables.h"

#include "runtime/cache/entry.h"

namespace tilewright::detail {

ExecutableCache::Pointer ExecutableCache::get(const Trace& trace, DeviceBackend& device,
                                              const DiskCache& disk) {
  // What a simulator runs in place of a binary must never be handed to a real GPU.
  const bool is_loadable = device.compiler_stage() == compiler::Stage::loadable;
  const std::string key = cache_key(trace, device.properties().target + (is_loadable ? "" : " simulated"));
  std::unique_lock lock(mutex_);
  forget_unloaded();
  Slot& slot = slots_[{key, &device}];
  if (Pointer loaded = slot.loaded.lock()) {
    ++memory_hits_;
    return loaded;
  }
  if (const std::shared_future<Pointer> pending = slot.pending; pending.valid()) {
    lock.unlock();
    Pointer shared = pending.get();
    ++memory_hits_;
    return shared;
  }

  // A pending slot is never erased, so the reference holds while the lock is released.
  std::promise<Pointer> promise;
  const std::shared_future<Pointer> outcome = slot.pending = promise.get_future().share();
  lock.unlock();
  Pointer made;
  try {
    made = make(key, trace, device, disk);
    promise.set_value(made);
  } catch (...) {
    promise.set_exception(std::current_exception());
  }
  lock.lock();
  slot = {.loaded = made};
  lock.unlock();
  return outcome.get();
}

ExecutableCache::Pointer ExecutableCache::make(const std::string& key, const Trace& trace,
                                               DeviceBackend& device, const DiskCache& disk) {
  if (const std::optional<KernelImage> stored = disk.find(key)) {
    Pointer executable = device.load(*stored);
    ++disk_hits_;
    return executable;
  }

  const compiler::Request request{
      .ir = trace.text, .target = device.properties().target, .stage = device.compiler_stage()};
  compiler::Result result;
  compiler_(&request, &result);
  ++compiles_;
  check_result(result);
  KernelImage image{.name = trace.name,
                    .target = request.target,
                    .launch = std::move(result.launch),
                    .remarks = std::move(result.remarks)};
  device.assemble(std::move(result.output), image);
  Pointer executable = device.load(image);
  disk.store(key, image);  // Only now is it known to load.
  return executable;
}

void ExecutableCache::forget_unloaded() {
  // Sweeping only when the table has doubled keeps the cost of a look-up constant.
  if (slots_.size() <= 2 * slots_after_sweep_) return;
  std::erase_if(
      slots_, [](const auto& item) { return !item.second.pending.valid() && item.second.loaded.expired(); });
  slots_after_sweep_ = slots_.size();
}

CacheCounters ExecutableCache::counters() const {
  return {.compiles = compiles_, .disk_hits = disk_hits_, .memory_hits = memory_hits_};
}

}  // namespace tilewright::detail
