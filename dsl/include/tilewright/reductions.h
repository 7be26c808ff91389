// Operations that combine a tile's elements along an axis. A negative axis counts from the last.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "tilewright/tile.h"

namespace tilewright {

/// Whether a reduction leaves its axis in place, with extent 1.
enum class KeepAxis : std::uint8_t { no, yes };
constexpr KeepAxis keep_axis = KeepAxis::yes;

/// Sums floats in f32, and bool and narrow integers in i32.
Tile sum(const Tile& tile, int axis, KeepAxis keep = KeepAxis::no, Where where = Where::current());
/// These four pass over NaN, unless there is nothing else. Of equal elements the first is named, as an i32.
Tile max(const Tile& tile, int axis, KeepAxis keep = KeepAxis::no, Where where = Where::current());
Tile min(const Tile& tile, int axis, KeepAxis keep = KeepAxis::no, Where where = Where::current());
Tile argmax(const Tile& tile, int axis, KeepAxis keep = KeepAxis::no, Where where = Where::current());
Tile argmin(const Tile& tile, int axis, KeepAxis keep = KeepAxis::no, Where where = Where::current());

/// Makes one value of two, by elementwise operations on them and on C++ numbers alone. It is given scalars,
/// or by a long scan also tiles of one shape.
using Combine = std::function<Tile(const Tile&, const Tile&)>;
/// The same for several tiles of one shape at once, such as values and their positions.
using CombineAll = std::function<std::vector<Tile>(const std::vector<Tile>&, const std::vector<Tile>&)>;

/// `combine` must be associative and commutative. The order is unspecified, but the same on every run.
Tile reduce(const Tile& tile, int axis, const Combine& combine, KeepAxis keep = KeepAxis::no,
            Where where = Where::current());
std::vector<Tile> reduce_all(const std::vector<Tile>& tiles, int axis, const CombineAll& combine,
                             KeepAxis keep = KeepAxis::no, Where where = Where::current());

/// Each element combined with all before it. `combine` must be associative, and gets the earlier first.
Tile scan(const Tile& tile, int axis, const Combine& combine, Where where = Where::current());
std::vector<Tile> scan_all(const std::vector<Tile>& tiles, int axis, const CombineAll& combine,
                           Where where = Where::current());
/// In the type that `sum` gives.
Tile cumsum(const Tile& tile, int axis, Where where = Where::current());

}  // namespace tilewright
