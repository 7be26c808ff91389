// An operand on a device, with poisoned memory before and after it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "tilewright/tensor.h"
#include "tuner/measure/host_matrix.h"

namespace tilewright::tuner {

inline bool is_all(std::span<const std::byte> bytes, std::byte value) {
  return std::ranges::all_of(bytes, [value](std::byte byte) { return byte == value; });
}

/// A stray write damages the guards, and a stray read puts NaN in the result.
class GuardedTensor {
 public:
  /// Uninitialised, guards included. `guard_bytes` is a multiple of 256.
  GuardedTensor(Device device, const Operand& operand, std::size_t guard_bytes);

  const Operand& operand() const { return operand_; }
  TensorView view() const;

  /// Fills the elements, the padding and the guards.
  void poison(const Stream& stream) const;
  void upload(const Stream& stream, const HostMatrix& matrix) const;
  /// `source` has the same operand and guards.
  void copy_from(const Stream& stream, const GuardedTensor& source) const {
    storage_.copy_from(stream, source.storage_);
  }
  GuardedTensor clone(const Stream& stream) const;

  /// Lines `first` to `first + count`, with their padding.
  std::vector<std::byte> read_lines(const Stream& stream, std::int64_t first, std::int64_t count) const;
  /// Which guard has been written over since it was poisoned. Empty if neither has.
  std::string damaged_guard(const Stream& stream) const;

 private:
  std::vector<std::byte> read(const Stream& stream, std::size_t offset, std::size_t count) const;

  Operand operand_;
  std::size_t guard_bytes_;
  std::size_t data_offset_;
  Tensor storage_;
};

}  // namespace tilewright::tuner
