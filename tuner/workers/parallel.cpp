#include "tuner/workers/parallel.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

#include "tilewright/device.h"

namespace tilewright::tuner {

int worker_count() { return Device::cpu().properties().processors; }

void parallel_for(std::size_t count, const std::function<void(std::size_t)>& job) {
  std::atomic<std::size_t> next = 0;
  auto work = [&] {
    try {
      for (std::size_t index = next++; index < count; index = next++) job(index);
    } catch (...) {
      next = count;
      throw;
    }
  };
  std::vector<std::future<void>> helpers;
  for (std::size_t i = 1; i < std::min<std::size_t>(count, worker_count()); ++i) {
    helpers.push_back(std::async(std::launch::async, work));
  }
  work();
  for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace tilewright::tuner
