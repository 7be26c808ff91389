#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>

#include "runtime/cpu/thread_pool.h"
#include "tilewright/device.h"

namespace tilewright::tuner {

inline int worker_count() { return Device::cpu().properties().processors; }

/// Calls `job(0)` to `job(count - 1)` on all cores. An exception ends that early, and is rethrown.
inline void parallel_for(std::size_t count, const std::function<void(std::size_t)>& job) {
  // Not the pool that runs kernels, since a job may compile for seconds.
  detail::cpu::ThreadPool pool(static_cast<int>(std::min<std::size_t>(count, worker_count())));
  pool.for_each(static_cast<std::int64_t>(count), [&](std::int64_t begin, std::int64_t end) {
    while (begin < end) job(begin++);
  });
}

}  // namespace tilewright::tuner
