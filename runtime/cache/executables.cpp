#include "runtime/cache/executables.h"

#include <fmt/format.h>
#include <unistd.h>

#include "runtime/cache/entry.h"
#include "runtime/cache/prebuild.h"
#include "runtime/cuda/ptx.h"
#include "runtime/cuda/ptxas.h"
#include "runtime/support/log.h"
#include "runtime/targets.h"

namespace tilewright::detail {
namespace {

bool is_simulated(const DeviceBackend& device) {
  return device.compiler_stage() != compiler::Stage::loadable;
}

/// The assembler is not in the key, so that a cache serves machines that have none. But whoever names one
/// in TILEWRIGHT_PTXAS gets no other's cubins.
bool suits_chosen_assembler(const Entry& entry) {
  if (entry.image.assembly.empty() || entry.image.binary.empty()) return true;
  const std::optional<cuda::Ptxas> ptxas = cuda::find_ptxas();
  try {
    return !ptxas || !ptxas->chosen_by_user || cuda::assembler_name(*ptxas) == entry.image.assembler;
  } catch (const SystemError&) {
    return true;  // A tool that does not run is an error only when something must be assembled.
  }
}

std::string describe_miss(const std::string& key, const Trace& trace, const std::string& target,
                          const DiskCache& disk) {
  std::string places;
  for (const std::filesystem::path& layer : disk.layers())
    places += (places.empty() ? "" : ", ") + layer.native();
  return fmt::format("{} for {} (key {}) is not in {}", variant_name(trace), target, key,
                     places.empty() ? "any cache" : places);
}

}  // namespace

ExecutableCache::Pointer ExecutableCache::get(const Trace& trace, DeviceBackend& device,
                                              const DiskCache& disk, MissPolicy on_miss) {
  const std::string& target = device.properties().target;
  try {
    return get(trace, target, device, disk, on_miss);
  } catch (const cuda::NewerPtxError& error) {
    const GpuTarget* own = find_gpu_target(target);
    if (own == nullptr || own->for_old_drivers.empty()) throw;
    try {
      Pointer older = get(trace, std::string(own->for_old_drivers), device, disk, on_miss);
      warn_once("old driver",
                fmt::format("using slower code, for {}. {}", own->for_old_drivers, error.what()));
      return older;
    } catch (const ResourceError& size) {
      throw ResourceError(fmt::format("{} As older code it does not fit: {}", error.what(), size.what()));
    }
  }
}

ExecutableCache::Pointer ExecutableCache::get(const Trace& trace, const std::string& target,
                                              DeviceBackend& device, const DiskCache& disk,
                                              MissPolicy on_miss) {
  // What a simulator runs in place of a binary must never be handed to a real GPU.
  const std::string key = cache_key(trace, target + (is_simulated(device) ? " simulated" : ""));
  return share(key, device, [&] {
    const std::optional<Entry> stored = disk.find(key, suits_chosen_assembler);
    return stored ? load(*stored, device) : compile(key, trace, target, device, disk, on_miss);
  });
}

std::int64_t ExecutableCache::preload(DeviceBackend& device, const DiskCache& disk) {
  const auto suits = [&](const Entry& entry) {
    return entry.compiler == own_compiler() && entry.image.target == device.properties().target &&
           entry.is_simulated == is_simulated(device) && suits_chosen_assembler(entry);
  };
  std::int64_t count = 0;
  for (const std::string& key : disk.keys()) {
    const std::optional<Entry> entry = disk.find(key, suits);
    if (!entry) continue;
    try {
      Pointer executable = share(key, device, [&] { return load(*entry, device); });
      const std::scoped_lock lock(mutex_);
      preloaded_.insert(std::move(executable));
      ++count;
    } catch (const ResourceError& error) {  // It may be meant for a larger GPU of the same target.
      warn(fmt::format("not preloading {}: {}", key, error.what()));
    } catch (const cuda::NewerPtxError& error) {
      warn(fmt::format("not preloading {}: {}", key, error.what()));
    }
  }
  return count;
}

ExecutableCache::Pointer ExecutableCache::share(const std::string& key, const DeviceBackend& device,
                                                const std::function<Pointer()>& make) {
  std::unique_lock lock(mutex_);
  forget_unloaded();
  Slot& slot = slots_[{key, &device}];
  if (Pointer loaded = slot.loaded.lock()) {
    ++memory_hits_;
    return loaded;
  }
  if (const std::shared_future<Pointer> pending = slot.pending; pending.valid() && slot.maker == getpid()) {
    lock.unlock();
    Pointer shared = pending.get();
    ++memory_hits_;
    return shared;
  }

  // A pending slot is never erased, so the reference holds while the lock is released.
  std::promise<Pointer> promise;
  slot.maker = getpid();
  const std::shared_future<Pointer> outcome = slot.pending = promise.get_future().share();
  lock.unlock();
  Pointer made;
  try {
    made = make();
    promise.set_value(made);
  } catch (...) {
    promise.set_exception(std::current_exception());
  }
  lock.lock();
  slot = {.loaded = made};
  lock.unlock();
  return outcome.get();
}

ExecutableCache::Pointer ExecutableCache::load(const Entry& entry, DeviceBackend& device) {
  Pointer executable = device.load(entry.image);
  ++disk_hits_;
  return executable;
}

ExecutableCache::Pointer ExecutableCache::compile(const std::string& key, const Trace& trace,
                                                  const std::string& target, DeviceBackend& device,
                                                  const DiskCache& disk, MissPolicy on_miss) {
  constexpr std::string_view remedy =
      "Run with TILEWRIGHT_RECORD=FILE, and then `tilewright prebuild --manifest FILE` of the same release.";
  if (on_miss == MissPolicy::fail) {
    ++refused_misses_;
    throw CacheMissError(
        fmt::format("{}, and compiling is forbidden. {}", describe_miss(key, trace, target, disk), remedy));
  }
  if (on_miss == MissPolicy::warn) {
    warn(fmt::format("{}, so it is being compiled. {}", describe_miss(key, trace, target, disk), remedy));
  }

  const auto counted = [&](const compiler::Request* request, compiler::Result* result) {
    try {
      compiler_(request, result);
    } catch (const SystemError& error) {
      throw SystemError(fmt::format("{}, and {}", describe_miss(key, trace, target, disk), error.what()));
    }
    ++compiles_;
  };
  auto [entry, output] = compile_entry(key, trace, target, device.compiler_stage(), counted);
  try {
    device.assemble(std::move(output), entry.image);
    Pointer executable = device.load(entry.image);
    disk.store(entry);  // Only now is it known to load.
    return executable;
  } catch (const cuda::NewerPtxError&) {
    disk.store(entry);  // The next process then learns so without compiling, and a newer driver loads it.
    throw;
  }
}

void ExecutableCache::forget_unloaded() {
  // Sweeping only when the table has doubled keeps the cost of a look-up constant.
  if (slots_.size() <= 2 * slots_after_sweep_) return;
  std::erase_if(
      slots_, [](const auto& item) { return !item.second.pending.valid() && item.second.loaded.expired(); });
  slots_after_sweep_ = slots_.size();
}

CacheCounters ExecutableCache::counters() const {
  return {.compiles = compiles_,
          .disk_hits = disk_hits_,
          .memory_hits = memory_hits_,
          .refused_misses = refused_misses_};
}

}  // namespace tilewright::detail
