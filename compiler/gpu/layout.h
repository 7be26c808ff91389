// Which thread holds which element of a tile, and in which register. Needs no LLVM.
//
// A register's number, a lane's and a warp's are each written in mixed radix, least significant digit
// first. Every digit moves along one axis of the tile by its stride, or along none, which replicates.
// The position of an element is the sum over all digits. For a 16x8 matrix fragment:
//
//   registers [(2, axis 1, stride 1), (2, axis 0, stride 8)]
//   lanes     [(4, axis 1, stride 2), (8, axis 0, stride 1)]
//
// Register 3 has the digits (1, 1) and lane 6 has (2, 1): row 8 + 1 = 9, column 1 + 2 * 2 = 5.
//
// Sizes need not be powers of two, so 112 columns are 14 registers of stride 8. A layout may cover more
// than its tile: what lies beyond is padding, which is never stored or summed.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace tilewright::compiler::gpu {

using Extents = std::span<const std::int64_t>;
using Position = std::vector<std::int64_t>;

struct Digit {
  static constexpr int no_axis = -1;

  std::int64_t size = 1;
  int axis = no_axis;
  std::int64_t stride = 0;

  bool operator==(const Digit&) const = default;
};
using Digits = std::vector<Digit>;

/// How many numbers the digits can write.
std::int64_t count_of(const Digits& digits);
/// Where the digits of `number` lead, in a tile of `rank` axes.
Position position_of(const Digits& digits, std::int64_t number, int rank);

/// The axis of `to` that a reshape makes of one whole axis of `from`, if it keeps it so. Not one of extent 1.
std::optional<int> kept_axis(Extents from, int axis, Extents to);

class Layout {
 public:
  /// Puts the digits in a canonical form, in which equal layouts compare equal. That fixes the order of the
  /// registers, so find a register by its position.
  Layout(Digits registers, const Digits& lanes, const Digits& warps);

  /// For memory traffic: `vector` elements to a thread along `minor`, then the lanes along it too.
  static Layout blocked(Extents shape, int minor, std::int64_t vector, int lanes, int warps);

  const Digits& registers() const { return registers_; }
  const Digits& lanes() const { return lanes_; }
  const Digits& warps() const { return warps_; }

  /// The extent that the digits reach on an axis: the tile's, or more if there is padding.
  std::int64_t covered(int axis) const;
  bool is_padded(Extents shape) const;
  /// The largest power of two for which each thread holds whole aligned runs along the axis.
  std::int64_t thread_run(int axis) const;
  /// How many neighbours along the axis a warp reaches with one run from each thread.
  std::int64_t warp_run(int axis) const;

  /// For the tile with this axis cut to extent 1: every thread that held part of a line holds its one
  /// element.
  Layout without(int axis) const;
  Layout with_axes_swapped(int first, int second) const;
  /// The layout in which no element moves when the tile is reshaped, if there is one.
  std::optional<Layout> reshaped(Extents from, Extents to) const;

  /// Likewise for the `extent` elements from `begin` on along an axis. What the registers hold beyond them
  /// becomes padding.
  std::optional<Layout> sliced(int axis, std::int64_t begin, std::int64_t extent) const;
  /// A matrix fragment gives four lanes two of every 8 elements along the axis. This gives them 8 of
  /// every 32.
  std::optional<Layout> regrouped(int axis) const;

  /// Whether several threads hold the same elements.
  bool is_replicated() const;

  bool operator==(const Layout&) const = default;

 private:
  /// Replaces each digit by the digits that `change` returns for it.
  template <typename Change>
  Layout map(Change change) const;
  Digits all_digits() const;

  Digits registers_;
  Digits lanes_;
  Digits warps_;
};

}  // namespace tilewright::compiler::gpu
