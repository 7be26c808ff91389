#include "tilewright/reductions.h"

#include <algorithm>
#include <numeric>

#include "dsl/language/values.h"
#include "tilewright/operations.h"

namespace tilewright {
using namespace detail;

namespace {

using Tiles = std::vector<Tile>;

/// One warp scans a line by itself. A longer one is cut into pieces, so that all warps take part.
constexpr std::int64_t longest_whole_scan = 512;

/// Emits `tile.reduce` or `tile.scan`, and leaves `axis` counted from the first.
Tiles combine_along(std::string_view name, const Tiles& tiles, int& axis, const CombineAll& combine,
                    Where where) {
  Tracer& tracer = Tracer::current();
  if (tiles.empty() || !combine) fail(where, "{}: needs a tile and a combining function", name);
  const Shape shape = type_of(tiles.front(), where).shape;
  axis = checked_axis(axis, shape.rank(), name, where);
  std::vector<ValueId> operands;
  std::vector<DType> dtypes;
  std::vector<Type> results;
  for (const Tile& tile : tiles) {
    operands.push_back(value_of(tile, where));
    Type type = type_of(operands.back());
    if (type.shape != shape) {
      fail(where, "{}: the tiles are {} and {}; they must have one shape", name, shape.to_string(),
           type.shape.to_string());
    }
    dtypes.push_back(type.dtype);
    if (name != "scan") type.shape[axis] = 1;
    results.push_back(type);
  }
  const std::string attributes =
      fmt::format("axis = {} : i32, combiner = @{}", axis, tracer.add_combiner(dtypes, combine, where));
  Tiles combined;
  for (const ValueId id :
       tracer.emit_all(name == "scan" ? "tile.scan" : "tile.reduce", operands, results, where, attributes)) {
    combined.push_back(tile_of(id));
  }
  return combined;
}

Tiles reduce_named(std::string_view name, const Tiles& tiles, int axis, const CombineAll& combine,
                   KeepAxis keep, Where where) {
  Tiles results = combine_along(name, tiles, axis, combine, where);
  if (keep == KeepAxis::yes) return results;
  const Shape kept = results.front().shape();
  Shape dropped;
  for (int other = 0; other < kept.rank(); ++other) {
    if (other != axis) dropped.push_back(kept[other]);
  }
  for (Tile& result : results) result = result.reshape(dropped, where);
  return results;
}

CombineAll for_one_tile(const Combine& combine) {
  if (!combine) return nullptr;
  return [combine](const Tiles& a, const Tiles& b) { return Tiles{combine(a[0], b[0])}; };
}

Tile add(const Tile& a, const Tile& b) { return a + b; }

Tile widened(const Tile& tile, Where where) {
  const DType dtype = type_of(tile, where).dtype;
  return tile.to(is_floating(dtype) ? f32 : size_in_bytes(dtype) >= 4 ? dtype : i32, where);
}

Tile extreme(std::string_view name, Tile (*choose)(const Operand&, const Operand&), const Tile& tile,
             int axis, KeepAxis keep, Where where) {
  return reduce_named(name, {widened(tile, where)}, axis, for_one_tile(choose), keep, where)[0].to(
      tile.dtype(), where);
}

Tile position_of_extreme(std::string_view name, Tile (*choose)(const Operand&, const Operand&),
                         const Tile& tile, int axis, KeepAxis keep, Where where) {
  const Tile values = widened(tile, where);
  const Shape shape = values.shape();
  axis = checked_axis(axis, shape.rank(), name, where);
  const Shape line = along_axis(shape.rank(), axis, shape[axis]);
  const Tile positions = arange(shape[axis], where).reshape(line, where).broadcast_to(shape, where);
  const Tile best = extreme(name, choose, values, axis, keep_axis, where);
  // A line of nothing but NaN has no element that equals its best, and gives 0.
  constexpr int none = 1 << 30;
  // A large view has i32 arithmetic done again in i64 for a comparison, where it would no longer wrap.
  const Tile is_best = values.dtype() == i32 ? (values ^ best) == 0 : values == best;
  return extreme(name, minimum, select(is_best, positions, none), axis, keep, where) & (none - 1);
}

Tiles each(const Tiles& tiles, const std::function<Tile(const Tile&)>& change) {
  Tiles changed;
  for (const Tile& tile : tiles) changed.push_back(change(tile));
  return changed;
}

/// Scans the pieces, scans their totals, and puts in front of each piece the total of those before it.
Tiles scan_in_pieces(const Tiles& tiles, int axis, std::int64_t pieces, const CombineAll& combine,
                     Where where) {
  const Shape shape = tiles.front().shape();
  const std::int64_t length = shape[axis] / pieces;
  Shape cut = with_axis_inserted(shape, axis + 1, length, where);
  cut[axis] = pieces;
  int inner = axis + 1;
  const Tiles local = combine_along("scan", each(tiles, [&](const Tile& t) { return t.reshape(cut, where); }),
                                    inner, combine, where);
  const Tiles totals = each(local, [&](const Tile& t) { return t.slice(inner, length - 1, length, where); });
  const Tiles before = each(combine_along("scan", totals, axis, combine, where), [&](const Tile& t) {
    return concatenate({t.slice(axis, 0, 1, where), t.slice(axis, 0, pieces - 1, where)}, axis, where)
        .broadcast_to(cut, where);
  });
  const Tile is_first = arange(pieces, where).reshape(along_axis(cut.rank() - axis, 0, pieces), where) == 0;
  Tiles results = combine(before, local);
  for (std::size_t i = 0; i < results.size(); ++i)
    results[i] = select(is_first, local[i], results[i]).reshape(shape, where);
  return results;
}

}  // namespace

Tiles reduce_all(const Tiles& tiles, int axis, const CombineAll& combine, KeepAxis keep, Where where) {
  return reduce_named("reduce", tiles, axis, combine, keep, where);
}

Tile reduce(const Tile& tile, int axis, const Combine& combine, KeepAxis keep, Where where) {
  return reduce_all({tile}, axis, for_one_tile(combine), keep, where)[0];
}

Tile sum(const Tile& tile, int axis, KeepAxis keep, Where where) {
  return reduce_named("sum", {widened(tile, where)}, axis, for_one_tile(add), keep, where)[0];
}

Tile max(const Tile& tile, int axis, KeepAxis keep, Where where) {
  return extreme("max", maximum, tile, axis, keep, where);
}

Tile min(const Tile& tile, int axis, KeepAxis keep, Where where) {
  return extreme("min", minimum, tile, axis, keep, where);
}

Tile argmax(const Tile& tile, int axis, KeepAxis keep, Where where) {
  return position_of_extreme("argmax", maximum, tile, axis, keep, where);
}

Tile argmin(const Tile& tile, int axis, KeepAxis keep, Where where) {
  return position_of_extreme("argmin", minimum, tile, axis, keep, where);
}

Tiles scan_all(const Tiles& tiles, int axis, const CombineAll& combine, Where where) {
  if (tiles.empty()) return combine_along("scan", tiles, axis, combine, where);
  const Shape shape = type_of(tiles.front(), where).shape;
  axis = checked_axis(axis, shape.rank(), "scan", where);
  const std::int64_t pieces = std::gcd(shape[axis], 16);
  const bool alike =
      std::ranges::all_of(tiles, [&](const Tile& t) { return type_of(t, where).shape == shape; });
  const bool cut = alike && shape[axis] > longest_whole_scan && pieces > 1 && shape.rank() < Shape::max_rank;
  return cut ? scan_in_pieces(tiles, axis, pieces, combine, where)
             : combine_along("scan", tiles, axis, combine, where);
}

Tile scan(const Tile& tile, int axis, const Combine& combine, Where where) {
  return scan_all({tile}, axis, for_one_tile(combine), where)[0];
}

Tile cumsum(const Tile& tile, int axis, Where where) { return scan(widened(tile, where), axis, add, where); }

}  // namespace tilewright
