// Device memory is host memory whose allocations are known, so that every access can be checked.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

namespace tilewright::simulator {

/// What fresh memory and registers hold. It is a NaN in every floating-point type.
constexpr std::byte poison{0xff};

/// The allocations that a kernel may touch.
class AddressSpace {
 public:
  void add(const void* first, std::size_t bytes);
  void remove(const void* first);

  /// Faults unless the bytes lie within one allocation.
  std::byte* at(std::uint64_t address, std::size_t bytes) {
    if (address < recent_begin_ || address >= recent_end_ || bytes > recent_end_ - address) {
      find(address, bytes);
    }
    return reinterpret_cast<std::byte*>(address);
  }

 private:
  void find(std::uint64_t address, std::size_t bytes);

  std::map<std::uint64_t, std::uint64_t> ends_;
  std::uint64_t recent_begin_ = 0;
  std::uint64_t recent_end_ = 0;
};

/// Must outlive its allocations. Safe to use from several threads.
class GlobalMemory {
 public:
  std::shared_ptr<void> allocate(std::size_t bytes);
  AddressSpace live_allocations() const;

 private:
  mutable std::mutex mutex_;
  AddressSpace live_;
};

}  // namespace tilewright::simulator
