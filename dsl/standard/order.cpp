// Moving a tile's elements by their values or by positions that only the device knows.
#include <bit>
#include <limits>

#include "dsl/language/values.h"
#include "tilewright/standard.h"

namespace tilewright {
namespace {

using detail::fail;

constexpr std::int32_t magnitude_bits = std::numeric_limits<std::int32_t>::max();

/// A tile as [before, axis, after], so that any rank leaves room for two more axes.
class Lines {
 public:
  Lines(const Shape& shape, int axis, std::string_view function, Where where)
      : shape_(shape), axis_(detail::checked_axis(axis, shape.rank(), function, where)), where_(where) {
    for (int other = 0; other < shape.rank(); ++other) {
      if (other != axis_) (other < axis_ ? before : after) *= shape[other];
    }
  }

  std::int64_t extent() const { return shape_[axis_]; }
  Shape with_extent(std::int64_t extent) const {
    Shape shape = shape_;
    shape[axis_] = extent;
    return shape;
  }
  Tile flattened(const Tile& x) const { return x.reshape({before, -1, after}, where_); }
  Tile restored(const Tile& lines) const { return lines.reshape(with_extent(lines.shape()[1]), where_); }

  std::int64_t before = 1, after = 1;

 private:
  Shape shape_;
  int axis_;
  Where where_;
};

/// Flips a negative float's magnitude, so that its bits order as an i32. It is its own inverse.
Tile reordered(const Tile& bits) { return select(bits < 0, bits ^ magnitude_bits, bits); }

/// Integers in the order of `x`. They are i32, or i64 for a type of that size.
Tile keys_of(const Tile& x) {
  if (x.dtype() == u32) return x.bitcast(i32) ^ INT32_MIN;
  if (x.dtype() == u64) return x.bitcast(i64) ^ INT64_MIN;
  if (!is_floating(x.dtype())) return x.dtype() == i64 ? x : x.to(i32);
  return select(is_nan(x), magnitude_bits, reordered(x.to(f32).bitcast(i32)));
}

Tile values_of(const Tile& keys, DType dtype) {
  if (dtype == u32 || dtype == u64) return keys_of(keys.bitcast(dtype)).bitcast(dtype);
  return (is_floating(dtype) ? reordered(keys).bitcast(f32) : keys).to(dtype);
}

/// A bitonic network along axis 1. Each exchange is a reduction over an axis of two, so where the pair lies
/// in one thread or one warp, nothing goes through memory.
Tile ascending(const Tile& keys, Where where) {
  const Shape shape = keys.shape();
  const std::int64_t before = shape[0], after = shape[2];
  const auto length = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(shape[1])));
  Tile x = keys;
  if (length > shape[1]) {
    const std::int64_t greatest =
        keys.dtype() == i64 ? std::numeric_limits<std::int64_t>::max() : magnitude_bits;
    x = concatenate({keys, full({before, length - shape[1], after}, greatest, keys.dtype())}, 1, where);
  }
  for (std::int64_t run = 2; run <= length; run *= 2) {
    for (std::int64_t gap = run / 2; gap >= 1; gap /= 2) {
      const std::int64_t pairs = length / (2 * gap);
      const Tile both = x.reshape({before, pairs, 2, gap * after}, where);
      const Tile falls = (arange(pairs) / static_cast<int>(run / (2 * gap)) & 1).reshape({pairs, 1, 1});
      x = select(falls == arange(2).reshape({2, 1}), min(both, 2, keep_axis), max(both, 2, keep_axis));
    }
  }
  return x.reshape({before, length, after}).slice(1, 0, shape[1]);
}

}  // namespace

Tile gather(const Tile& source, const Tile& indices, int axis, Where where) {
  const Lines lines(source.shape(), axis, "gather", where);
  const Shape wanted = indices.shape();
  if (wanted.rank() != source.shape().rank() || wanted != lines.with_extent(wanted[axis])) {
    fail(where, "gather: the indices are {} and the source is {}; they may differ only along axis {}",
         wanted.to_string(), source.shape().to_string(), axis);
  }
  const Tile positions = detail::tile_of(detail::integer_value({indices, where}, "gather's index"));
  detail::check_tile_shape({wanted.size(), lines.extent()}, "gather", where);
  // As integers, since a sum of floats would lose -0.
  const Tile bits = is_floating(source.dtype()) ? source.to(f32).bitcast(i32) : source;
  const Tile is_wanted = lines.flattened(positions).unsqueeze(2) == arange(lines.extent()).unsqueeze(1);
  const Tile found = lines.restored(sum(select(is_wanted, lines.flattened(bits).unsqueeze(1), 0), 2));
  return (is_floating(source.dtype()) ? found.bitcast(f32) : found).to(source.dtype());
}

Tile flip(const Tile& x, int axis, Where where) {
  const Lines lines(x.shape(), axis, "flip", where);
  const Tile backwards = static_cast<int>(lines.extent() - 1) - arange(lines.extent()).unsqueeze(1);
  return gather(x, lines.restored(backwards.broadcast_to({lines.before, lines.extent(), lines.after})), axis,
                where);
}

Tile histogram(const Tile& integers, std::int64_t bins, Where where) {
  const Tile values = detail::tile_of(detail::integer_value({integers, where}, "histogram's value"));
  detail::check_tile_shape({bins, integers.shape().size()}, "histogram", where);
  return sum(arange(bins).unsqueeze(1) == values.reshape({1, -1}), 1);
}

Tile sort(const Tile& x, int axis, SortOrder order, Where where) {
  const Lines lines(x.shape(), axis, "sort", where);
  const auto directed = [&](const Tile& keys) { return order == SortOrder::ascending ? keys : ~keys; };
  return values_of(lines.restored(directed(ascending(directed(keys_of(lines.flattened(x))), where))),
                   x.dtype());
}

Top topk(const Tile& x, std::int64_t k, int axis, Where where) {
  const Lines lines(x.shape(), axis, "topk", where);
  if (k < 1 || k > lines.extent()) fail(where, "topk: k is {}; it must be from 1 to {}", k, lines.extent());
  if (size_in_bytes(x.dtype()) == 8)
    fail(where, "topk: takes no i64 or u64; use `sort`, or convert the tile with `to`");
  // The position, in the lower half, settles ties.
  const Tile keys = ((~keys_of(lines.flattened(x))).to(i64) << 32) | arange(lines.extent()).unsqueeze(1);
  const Tile top = lines.restored(ascending(keys, where).slice(1, 0, k));
  return {values_of(~(top >> 32).to(i32), x.dtype()), top.to(i32)};
}

}  // namespace tilewright
