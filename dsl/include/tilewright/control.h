// Loops and branches that run on the device. Plain C++ `for` and `if` run while tracing instead.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <span>
#include <vector>

#include "tilewright/tile.h"
#include "tilewright/view.h"

namespace tilewright {
namespace detail {

bool end_trip(int loop, std::span<Index> position);

/// Runs the body of a range-based `for` as often as the tracer asks, which is once or twice.
template <typename Position>
class LoopIterator {
 public:
  /// `open` starts the traced loop, fills in its position, and returns its number.
  template <typename Open>
  explicit LoopIterator(Open open) : loop_(open(coordinates())) {}
  const Position& operator*() const { return position_; }
  void operator++() { closed_ = end_trip(loop_, coordinates()); }
  bool operator==(std::default_sentinel_t /*end*/) const { return closed_; }

 private:
  std::span<Index> coordinates() {
    if constexpr (std::same_as<Position, Index>) {
      return {&position_, 1};
    } else {
      return position_;
    }
  }

  Position position_;
  int loop_;
  bool closed_ = false;
};

int open_tile_loop(const std::vector<Operand>& extents, const Shape& tile, int group_rows,
                   std::span<Index> corner, Where where);
std::vector<Operand> extents_of(const View& view, Where where);

}  // namespace detail

/// The result of `range`, for a range-based `for`. The body cannot `break` or `return`.
class Range {
 public:
  /// Writes the body out `factor` times (1 to 64) in each trip. Right for any number of steps.
  Range unroll(int factor, Where where = Where::current()) const;
  /// For a loop that only adds to tiles: shares its steps among `parts` (1 to 8) multiprocessors, where the
  /// device can, and adds their sums in a fixed order.
  Range split(int parts, Where where = Where::current()) const;

  /// The same for a loop directly inside `tiles_of`, but only for a last wave of tiles that would leave the
  /// other parts' multiprocessors idle. Which tiles those are depends on the extents and on the device.
  Range split_last_wave(int parts, Where where = Where::current()) const;

  detail::LoopIterator<Index> begin() const;
  std::default_sentinel_t end() const { return {}; }

 private:
  friend Range range(const Operand& start, const Operand& stop, const Operand& step);
  friend Range side_by_side(int count, Where where);
  Range(const Operand& start, const Operand& stop, const Operand& step)
      : start_(start), stop_(stop), step_(step) {}
  Operand start_, stop_, step_;
  int unroll_ = 1;
  int parts_ = 1;
  bool last_wave_ = false;
  bool side_by_side_ = false;
};

/// start, start + step, ... while below stop, or with a negative step while above it. A run-time step of 0
/// makes no trip.
Range range(const Operand& start, const Operand& stop, const Operand& step = 1);

/// 0 to `count` - 1, for 1 to 8 steps of which none reads or writes what another writes. Where the device
/// can, each runs on a multiprocessor of its own, and an operand that all of them load is fetched once.
Range side_by_side(int count, Where where = Where::current());

/// The order in which `tiles_of` deals out tiles. It changes only the speed.
class TileOrder {
 public:
  /// Row-major.
  TileOrder() = default;

 private:
  friend TileOrder grouped(int rows, Where where);
  template <std::size_t>
  friend class Tiles;
  int group_rows_ = 1;
};

/// Bands of `rows` rows of tiles, each walked column by column, so that neighbours share operands in L2.
TileOrder grouped(int rows, Where where = Where::current());

/// The result of `tiles_of`, for a range-based `for` that binds the corner of each tile.
template <std::size_t Rank>
class Tiles {
 public:
  Tiles(std::vector<Operand> extents, const Shape& tile, TileOrder order, Where where)
      : extents_(std::move(extents)), tile_(tile), order_(order), where_(where) {}

  detail::LoopIterator<std::array<Index, Rank>> begin() const {
    return detail::LoopIterator<std::array<Index, Rank>>([&](std::span<Index> corner) {
      return detail::open_tile_loop(extents_, tile_, order_.group_rows_, corner, where_);
    });
  }
  std::default_sentinel_t end() const { return {}; }

 private:
  std::vector<Operand> extents_;
  Shape tile_;
  TileOrder order_;
  Where where_;
};

// The arrays let a braced list give its length, which is the number of names that the loop binds.
// NOLINTBEGIN(*-avoid-c-arrays)

/// Covers `extents` with tiles and shares them among the programs, whose number the launch then chooses.
/// Tiles run in any order and at the same time, so one must not read or write what another writes.
template <std::size_t Rank>
Tiles<Rank> tiles_of(const std::vector<Operand>& extents, const std::int64_t (&tile)[Rank],
                     TileOrder order = {}, Where where = Where::current()) {
  return {extents, Shape(std::span(tile)), order, where};
}

template <std::size_t Rank>
Tiles<Rank> tiles_of(const View& view, const std::int64_t (&tile)[Rank], TileOrder order = {},
                     Where where = Where::current()) {
  return tiles_of(detail::extents_of(view, where), tile, order, where);
}

// NOLINTEND(*-avoid-c-arrays)

/// Runs one of two bodies, by a scalar bool.
void when(const Operand& condition, const std::function<void()>& if_true,
          const std::function<void()>& if_false = nullptr);

/// Runs `body` for as long as `condition` gives a true scalar.
void while_loop(const std::function<Tile()>& condition, const std::function<void()>& body,
                Where where = Where::current());

/// Ends this program if the scalar is true. Not inside a loop or a branch.
void return_if(const Operand& condition);
/// Skips the rest of this trip of the loop that it is directly in.
void continue_if(const Operand& condition);

/// This program's place in `LaunchOptions::grid`, and the grid's size. The axis is 0, 1 or 2.
Index program_id(int axis, Where where = Where::current());
Index num_programs(int axis, Where where = Where::current());

}  // namespace tilewright
