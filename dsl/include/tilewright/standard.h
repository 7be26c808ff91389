// Functions that are written in the language itself. `tilewright.h` leaves them out, since their names are
// common ones. A negative axis counts from the last.
#pragma once

#include <array>

#include "tilewright/tilewright.h"

namespace tilewright {

/// a / b rounded up, for a of at least 0 and b of at least 1. It does not overflow.
Tile cdiv(const Operand& a, const Operand& b);
/// Of floats, computed in f32.
Tile sigmoid(const Tile& x, Where where = Where::current());
Tile softmax(const Tile& x, int axis, Where where = Where::current());

/// The result has the shape of `indices`, which differs from that of `source` only along `axis`. A position
/// outside gives 0. The work is the result's size times the axis's extent, so load from a view where you can.
Tile gather(const Tile& source, const Tile& indices, int axis, Where where = Where::current());
Tile flip(const Tile& x, int axis, Where where = Where::current());
/// How many of the integers equal each of 0 to `bins` - 1, as i32. Others are not counted.
Tile histogram(const Tile& integers, std::int64_t bins, Where where = Where::current());

enum class SortOrder : std::uint8_t { ascending, descending };
/// NaN is the greatest, and -0 comes before 0. The extent need not be a power of two.
Tile sort(const Tile& x, int axis, SortOrder order = SortOrder::ascending, Where where = Where::current());

struct Top {
  Tile values;
  Tile indices;  ///< i32
};
/// The `k` greatest, in the order of a descending `sort`. Of equal elements the first comes first. Not for
/// 64-bit types.
Top topk(const Tile& x, std::int64_t k, int axis, Where where = Where::current());

/// Philox 4x32 with 10 rounds: four i32 of random bits for each counter. These four give Triton's numbers.
std::array<Tile, 4> randint4x(const Operand& seed, const Tile& offsets, Where where = Where::current());
Tile randint(const Operand& seed, const Tile& offsets, Where where = Where::current());
/// f32, uniform from 0 to just under 1.
Tile rand(const Operand& seed, const Tile& offsets, Where where = Where::current());
/// f32, normal.
Tile randn(const Operand& seed, const Tile& offsets, Where where = Where::current());

}  // namespace tilewright
