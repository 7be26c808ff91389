#pragma once

#include <cstddef>
#include <functional>

namespace tilewright::tuner {

int worker_count();

/// Calls `job(0)` to `job(count - 1)` on all cores. After an exception no more are begun, and it is rethrown.
void parallel_for(std::size_t count, const std::function<void(std::size_t)>& job);

}  // namespace tilewright::tuner
