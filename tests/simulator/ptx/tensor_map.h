// A TMA descriptor. Its bytes are the simulator's own; its rules are the hardware's.
#pragma once

#include <array>
#include <functional>
#include <span>

#include "compiler/interface.h"

namespace tilewright::simulator::ptx {

constexpr std::size_t tensor_map_bytes = 128;
constexpr int max_tensor_rank = 5;
using Coordinates = std::array<std::int32_t, max_tensor_rank>;

/// Moves the 16-byte chunks of shared memory within rows of `width` bytes. A width of 0 or 16 moves none.
constexpr std::uint32_t swizzled(std::uint32_t address, std::uint32_t width) {
  return width == 0 ? address : address ^ (address >> 3 & (width - 16));
}

struct TensorMap {
  static constexpr std::uint32_t signature = 0x70616d74;
  static constexpr std::uint32_t chunk_bytes = 16;

  /// Faults on what the driver would refuse.
  static TensorMap encode(const compiler::TensorMap& map, std::span<const std::uint64_t> arguments);

  void check_addressing() const;
  std::uint32_t box_bytes() const;
  /// Calls `visit(shared, global, valid)` for each chunk of the box at `corner`, whose first `valid` bytes
  /// lie within the tensor.
  void for_each_chunk(const Coordinates& corner, std::uint32_t shared,
                      const std::function<void(std::uint32_t, std::uint64_t, std::size_t)>& visit) const;

  std::uint32_t mark = signature;
  std::uint8_t rank = 0;
  std::uint8_t element_bytes = 0;
  std::uint8_t swizzle_bytes = 0;
  std::uint64_t base = 0;
  std::array<std::int64_t, max_tensor_rank> extents{};
  std::array<std::int64_t, max_tensor_rank> byte_strides{};
  std::array<std::int32_t, max_tensor_rank> box{};
};
static_assert(sizeof(TensorMap) <= tensor_map_bytes);

}  // namespace tilewright::simulator::ptx
