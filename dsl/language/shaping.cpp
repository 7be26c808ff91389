// Operations that make tiles or change their shapes: constructors, reshapes, slices and dot.
#include <algorithm>
#include <numeric>

#include "dsl/language/values.h"
#include "tilewright/operations.h"

namespace tilewright {
namespace detail {

void check_tile_shape(const Shape& shape, std::string_view operation, Where where) {
  constexpr std::int64_t max_elements = 1 << 20;
  std::int64_t elements = 1;
  for (const std::int64_t extent : shape) {
    if (extent < 1)
      fail(where, "{}: a tile's extents must be positive, not {}", operation, shape.to_string());
    elements *= std::min(extent, max_elements + 1);
    if (elements > max_elements) {
      fail(where, "{}: a {} tile is past the limit of {} elements; loop over smaller tiles", operation,
           shape.to_string(), max_elements);
    }
  }
}

int checked_axis(int axis, int rank, std::string_view operation, Where where) {
  if (axis < -rank || axis >= rank) fail(where, "{}: there is no axis {} at rank {}", operation, axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Shape common_shape(std::string_view operation, std::initializer_list<Operand> operands) {
  Shape result;
  for (const Operand& operand : operands) {
    const std::optional<ValueId> tile = Tracer::current().tile_in(operand);
    if (!tile) continue;
    const Shape other = type_of(*tile).shape;
    const Shape& shorter = other.rank() < result.rank() ? other : result;
    Shape joined = other.rank() < result.rank() ? result : other;
    for (int axis = 0; axis < shorter.rank(); ++axis) {
      std::int64_t& extent = joined[axis + joined.rank() - shorter.rank()];
      if (extent != shorter[axis] && extent != 1 && shorter[axis] != 1) {
        fail(operand.where(), "{}: shapes {} and {} do not broadcast", operation, result.to_string(),
             other.to_string());
      }
      extent = std::max(extent, shorter[axis]);
    }
    result = joined;
  }
  return result;
}

Shape along_axis(int rank, int axis, std::int64_t extent) {
  Shape shape;
  for (int other = 0; other < rank; ++other) shape.push_back(other == axis ? extent : 1);
  return shape;
}

Shape with_axis_inserted(const Shape& shape, int position, std::int64_t extent, Where where) {
  if (shape.rank() == Shape::max_rank) fail(where, "a tile has at most {} axes", Shape::max_rank);
  Shape result;
  for (int axis = 0; axis <= shape.rank(); ++axis) {
    if (axis == position) result.push_back(extent);
    if (axis < shape.rank()) result.push_back(shape[axis]);
  }
  return result;
}

ValueId reshape(ValueId value, const Shape& shape, Where where) {
  const Type from = type_of(value);
  check_tile_shape(shape, "reshape", where);
  if (from.shape == shape) return value;
  if (from.shape.size() != shape.size()) {
    fail(where, "reshape: {} has {} elements and {} has {}", from.shape.to_string(), from.shape.size(),
         shape.to_string(), shape.size());
  }
  const char* name = shape.rank() == 0 ? "tile.item" : from.is_scalar() ? "tile.splat" : "tile.reshape";
  return Tracer::current().emit(name, {value}, {from.dtype, shape}, where);
}

ValueId broadcast(ValueId value, const Shape& shape, Where where) {
  Tracer& tracer = Tracer::current();
  const Type from = type_of(value);
  check_tile_shape(shape, "broadcast", where);
  if (from.shape == shape) return value;
  if (from.is_scalar()) return tracer.emit("tile.splat", {value}, {from.dtype, shape}, where);

  const int added = shape.rank() - from.shape.rank();
  bool fits = added >= 0;
  Shape aligned;
  for (int axis = 0; fits && axis < shape.rank(); ++axis) {
    aligned.push_back(axis < added ? 1 : from.shape[axis - added]);
    fits = aligned[axis] == 1 || aligned[axis] == shape[axis];
  }
  if (!fits) fail(where, "broadcast: a {} tile cannot become {}", from.shape.to_string(), shape.to_string());
  value = reshape(value, aligned, where);
  return aligned == shape ? value : tracer.emit("tile.broadcast", {value}, {from.dtype, shape}, where);
}

}  // namespace detail

using namespace detail;

namespace {

ValueId swap_axes(ValueId value, int first, int second, Where where) {
  Type type = type_of(value);
  std::swap(type.shape[first], type.shape[second]);
  return Tracer::current().emit("tile.transpose", {value}, type, where,
                                fmt::format("axes = array<i32: {}, {}>", first, second));
}

}  // namespace

Tile Tile::t(Where where) const {
  const ValueId value = value_of(*this, where);
  const Type type = type_of(value);
  const int rank = type.shape.rank();
  if (rank < 2) fail(where, "t: the tile is {}, and transposing needs two axes", type.describe());
  return tile_of(swap_axes(value, rank - 2, rank - 1, where));
}

Tile Tile::permute(const std::vector<int>& order, Where where) const {
  ValueId value = value_of(*this, where);
  std::vector<int> current(type_of(value).shape.rank());
  std::iota(current.begin(), current.end(), 0);
  if (!std::ranges::is_permutation(order, current)) {
    fail(where, "permute: the order must name each of the tile's {} axes once, from 0", current.size());
  }
  for (int axis = 0; axis < std::ssize(order); ++axis) {
    const auto found = static_cast<int>(std::ranges::find(current, order[axis]) - current.begin());
    if (found != axis) value = swap_axes(value, axis, found, where);
    std::swap(current[axis], current[found]);
  }
  return tile_of(value);
}

Tile Tile::slice(int axis, std::int64_t begin, std::int64_t end, Where where) const {
  const ValueId value = value_of(*this, where);
  Type type = type_of(value);
  axis = checked_axis(axis, type.shape.rank(), "slice", where);
  if (begin < 0 || begin >= end || end > type.shape[axis]) {
    fail(where, "slice: {} to {} is not a part of axis {} of a {} tile", begin, end, axis,
         type.shape.to_string());
  }
  if (end - begin == type.shape[axis]) return *this;
  type.shape[axis] = end - begin;
  return tile_of(Tracer::current().emit("tile.slice", {value}, type, where,
                                        fmt::format("axis = {} : i32, begin = {}", axis, begin)));
}

Tile concatenate(const std::vector<Tile>& tiles, int axis, Where where) {
  if (tiles.empty()) fail(where, "concatenate: needs at least one tile");
  const Type first = type_of(tiles.front(), where);
  axis = checked_axis(axis, first.shape.rank(), "concatenate", where);
  Type joined = first;
  joined.shape[axis] = 0;
  std::vector<ValueId> parts;
  for (const Tile& tile : tiles) {
    parts.push_back(value_of(tile, where));
    const Type part = type_of(parts.back());
    Type expected = first;
    expected.shape[axis] = part.shape[axis];
    if (part != expected) {
      fail(where, "concatenate: a {} tile cannot follow a {} tile along axis {}", part.describe(),
           first.describe(), axis);
    }
    joined.shape[axis] += part.shape[axis];
  }
  check_tile_shape(joined.shape, "concatenate", where);
  if (tiles.size() == 1) return tiles.front();
  return tile_of(
      Tracer::current().emit("tile.concatenate", parts, joined, where, fmt::format("axis = {} : i32", axis)));
}

Tile Tile::reshape(const Shape& shape, Where where) const {
  const ValueId value = value_of(*this, where);
  Shape whole = shape;
  if (std::ranges::count(shape, -1) == 1) {
    const auto axis = static_cast<int>(std::ranges::find(shape, -1) - shape.begin());
    whole[axis] = 1;
    check_tile_shape(whole, "reshape", where);
    const Shape& from = type_of(value).shape;
    if (from.size() % whole.size() != 0)
      fail(where, "reshape: no extent in place of -1 gives {} the {} elements of {}", shape.to_string(),
           from.size(), from.to_string());
    whole[axis] = from.size() / whole.size();
  }
  return tile_of(detail::reshape(value, whole, where));
}

Tile Tile::unsqueeze(int axis, Where where) const {
  const Shape from = type_of(*this, where).shape;
  return reshape(with_axis_inserted(from, checked_axis(axis, from.rank() + 1, "unsqueeze", where), 1, where),
                 where);
}

Tile Tile::broadcast_to(const Shape& shape, Where where) const {
  return tile_of(broadcast(value_of(*this, where), shape, where));
}

Tile zeros(const Shape& shape, DType dtype, Where where) { return full(shape, Operand(0, where), dtype); }

Tile full(const Shape& shape, const Operand& value, DType dtype) {
  check_tile_shape(shape, "full", value.where());
  return tile_of(broadcast(value_as(value, dtype), shape, value.where()));
}

Tile arange(std::int64_t count, Where where) {
  check_tile_shape({count}, "arange", where);
  return tile_of(Tracer::current().emit("tile.iota", {}, {i32, {count}}, where));
}

Tile repeat(const Tile& tile, int axis, std::int64_t times, Where where) {
  Shape shape = type_of(tile, where).shape;
  axis = checked_axis(axis, shape.rank(), "repeat", where);
  const Shape spread = with_axis_inserted(shape, axis + 1, times, where);
  check_tile_shape(spread, "repeat", where);
  shape[axis] *= times;
  if (spread[axis] == 1 || times == 1) return tile.broadcast_to(shape, where);
  return tile.unsqueeze(axis + 1, where).broadcast_to(spread, where).reshape(shape, where);
}

Tile dot(const Tile& left, const Tile& right, Precision precision, Where where) {
  const ValueId a = value_of(left, where);
  const ValueId b = value_of(right, where);
  const Type a_type = type_of(a);
  const Type b_type = type_of(b);
  if (a_type.shape.rank() == 3 && b_type.shape.rank() == 3 && a_type.shape[0] == b_type.shape[0]) {
    constexpr std::int64_t most_dots = 64;
    if (a_type.shape[0] > most_dots)
      fail(where, "dot: a batch of {} is past the limit of {}; loop over it", a_type.shape[0], most_dots);
    std::vector<Tile> products;
    for (std::int64_t i = 0; i < a_type.shape[0]; ++i) {
      const auto matrix = [&](const Tile& all) {
        return all.slice(0, i, i + 1, where).reshape({all.shape()[1], -1}, where);
      };
      products.push_back(dot(matrix(left), matrix(right), precision, where).unsqueeze(0, where));
    }
    return concatenate(products, 0, where);
  }
  if (a_type.shape.rank() != 2 || b_type.shape.rank() != 2) {
    fail(where,
         "dot: both tiles must have two axes, or three and the same batch: the left tile is {} and the right "
         "is {}",
         a_type.shape.to_string(), b_type.shape.to_string());
  }
  if (a_type.shape[1] != b_type.shape[0]) {
    fail(where, "dot: inner extents differ: the left tile is {} and the right is {}",
         a_type.shape.to_string(), b_type.shape.to_string());
  }
  const auto are = [&](DType one, DType other) {
    return (a_type.dtype == one && b_type.dtype == other) || (a_type.dtype == other && b_type.dtype == one);
  };
  if (a_type.dtype != b_type.dtype && !are(e4m3fn, e5m2) && !are(e4m3fnuz, e5m2fnuz)) {
    fail(where, "dot: the left tile is {} and the right is {}; convert one with `to`", name_of(a_type.dtype),
         name_of(b_type.dtype));
  }
  if (!is_floating(a_type.dtype) && a_type.dtype != i8) {
    fail(where, "dot: takes floats or i8, not {}; convert the tiles with `to`", name_of(a_type.dtype));
  }
  if (is_coded(a_type.dtype))
    fail(where, "dot: no target multiplies {}; convert the tiles with `to`", name_of(a_type.dtype));
  const Type result{is_floating(a_type.dtype) ? f32 : i32, {a_type.shape[0], b_type.shape[1]}};
  check_tile_shape(result.shape, "dot", where);
  const ValueId zero = broadcast(value_as(Operand(0, where), result.dtype), result.shape, where);
  return tile_of(Tracer::current().emit("tile.dot", {a, b, zero}, result, where,
                                        precision == Precision::tf32 && a_type.dtype == f32 ? "tf32" : ""));
}

}  // namespace tilewright
