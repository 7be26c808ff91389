#include "tests/simulator/global_memory.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "runtime/backend.h"
#include "tests/simulator/fault.h"

namespace tilewright::simulator {

void AddressSpace::add(const void* first, std::size_t bytes) {
  const auto begin = reinterpret_cast<std::uint64_t>(first);
  ends_[begin] = begin + bytes;
}

void AddressSpace::remove(const void* first) {
  ends_.erase(reinterpret_cast<std::uint64_t>(first));
  recent_begin_ = recent_end_ = 0;
}

void AddressSpace::find(std::uint64_t address, std::size_t bytes) {
  const auto above = ends_.upper_bound(address);
  if (above == ends_.begin()) {
    fault("out of bounds: {} bytes of global memory at {:#x}, below every allocation", bytes, address);
  }
  const auto [begin, end] = *std::prev(above);
  if (address >= end || bytes > end - address) {
    fault(
        "out of bounds: {} bytes of global memory at {:#x}, which is offset {} from an allocation of {} "
        "bytes",
        bytes, address, address - begin, end - begin);
  }
  recent_begin_ = begin;
  recent_end_ = end;
}

std::shared_ptr<void> GlobalMemory::allocate(std::size_t bytes) {
  // The gap keeps an overrun from landing in the next allocation.
  constexpr std::size_t gap = 4096;
  void* memory = std::aligned_alloc(detail::memory_alignment, bytes + gap);
  if (memory == nullptr) throw SystemError(fmt::format("simulator: out of memory for {} bytes", bytes));
  // Tests of wide offsets allocate gigabytes and touch a few pages.
  constexpr std::size_t most_poisoned = std::size_t{64} << 20;
  std::memset(memory, static_cast<int>(poison), std::min(bytes, most_poisoned));
  const std::scoped_lock lock(mutex_);
  live_.add(memory, bytes);
  return {memory, [this](void* freed) {
            const std::scoped_lock lock(mutex_);
            live_.remove(freed);
            std::free(freed);
          }};
}

AddressSpace GlobalMemory::live_allocations() const {
  const std::scoped_lock lock(mutex_);
  return live_;
}

}  // namespace tilewright::simulator
