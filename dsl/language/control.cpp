#include "tilewright/control.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <limits>

#include "dsl/language/values.h"
#include "tilewright/operations.h"

namespace tilewright {
using namespace detail;

namespace {

constexpr int max_unroll = 64;
/// The largest cluster that every GPU with clusters can run.
constexpr int max_cluster = 8;
constexpr int max_group_rows = 1 << 16;

/// The kernel's index type, or i64 if one of the values is.
DType index_type_for(const std::vector<ValueId>& values) {
  const Tracer& tracer = Tracer::current();
  const bool wide = std::ranges::any_of(values, [&](ValueId id) { return tracer.type(id).dtype == i64; });
  return wide ? i64 : tracer.index_type();
}

ValueId scalar_truth(const Operand& condition, std::string_view construct) {
  const Tracer& tracer = Tracer::current();
  const ValueId value = value_as(condition, tracer.dtype_of(condition));
  if (tracer.type(value) != Type{boolean}) {
    fail(condition.where(), "{}: the condition is {}; it must be a scalar bool. Use `select` for tiles",
         construct, tracer.type(value).describe());
  }
  return value;
}

Index grid_query(std::string_view name, int axis, Where where) {
  Tracer& tracer = Tracer::current();
  if (axis < 0 || axis > 2) fail(where, "{}: the axis is {}; it must be 0, 1 or 2", name, axis);
  const ValueId value =
      tracer.emit(fmt::format("tile.{}", name), {}, {i32}, where, fmt::format("axis = {} : i32", axis));
  return tracer.tile(cast(value, tracer.index_type(), where));
}

/// Arithmetic on tile numbers, which are never negative and so divide without a correction for sign.
struct Counting {
  DType dtype;
  Where where;

  ValueId number(std::int64_t value) const { return Tracer::current().integer(value, dtype, where); }
  ValueId apply(const char* name, ValueId a, ValueId b) const {
    return Tracer::current().emit(fmt::format("arith.{}", name), {a, b}, {dtype}, where);
  }
  /// Returns the remainder, and leaves the quotient in `value`.
  ValueId take(ValueId& value, ValueId radix) const {
    const ValueId digit = apply("remui", value, radix);
    value = apply("divui", value, radix);
    return digit;
  }
};

/// For a step of any sign. The distance and the step's size are unsigned, so neither can overflow.
ValueId count_trips(const Counting& math, ValueId start, ValueId stop, ValueId step) {
  Tracer& tracer = Tracer::current();
  const Tile from = tracer.tile(start), to = tracer.tile(stop), by = tracer.tile(step);
  const auto id = [&](const Tile& tile) { return tracer.use(tile, math.where); };
  const Tile distance = select(by > 0, to - from, from - to);
  const Tile later = tracer.tile(math.apply("divui", id(distance - 1), id(select(by == 0, 1, abs(by)))));
  return id(select((by > 0 && from < to) || (by < 0 && from > to), later + 1, 0));
}

/// Reorders the tiles of a matrix: the one that was at (row, column) in row-major order moves within its
/// band.
void walk_in_bands(const Counting& math, ValueId& row, ValueId& column, ValueId rows, ValueId columns,
                   int band_rows) {
  const ValueId row_in_band = math.apply("remui", row, math.number(band_rows));
  const ValueId first_row = math.apply("subi", row, row_in_band);
  const ValueId height = math.apply("minsi", math.apply("subi", rows, first_row), math.number(band_rows));
  column = math.apply("addi", math.apply("muli", row_in_band, columns), column);
  row = math.apply("addi", first_row, math.take(column, height));
}

}  // namespace

namespace detail {

bool end_trip(int loop, std::span<Index> position) { return Tracer::current().end_trip(loop, position); }

std::vector<Operand> extents_of(const View& view, Where where) {
  std::vector<Operand> extents;
  extents.reserve(view.rank());
  for (int axis = 0; axis < view.rank(); ++axis) extents.emplace_back(view.extent(axis, where), where);
  return extents;
}

int open_tile_loop(const std::vector<Operand>& extents, const Shape& tile, int group_rows,
                   std::span<Index> corner, Where where) {
  Tracer& tracer = Tracer::current();
  const int rank = tile.rank();
  if (std::ssize(extents) != rank) {
    fail(where, "tiles_of: a {} tile cannot cover {} axes", tile.to_string(), extents.size());
  }
  if (std::ranges::any_of(tile, [](std::int64_t extent) { return extent < 1 || extent > (1 << 30) - 1; })) {
    fail(where, "tiles_of: the tile is {}; its extents must be positive and under 2^30", tile.to_string());
  }
  if (tracer.inside_loop())
    fail(where, "tiles_of: cannot be inside another loop; use `range` for inner loops");

  std::vector<ValueId> counts;
  counts.reserve(rank);
  for (const Operand& extent : extents) counts.push_back(scalar_integer(extent, "tiles_of: an extent"));
  const Counting math{index_type_for(counts), where};
  ValueId total = math.number(1);
  for (int axis = 0; axis < rank; ++axis) {
    const ValueId extent = math.apply("maxsi", cast(counts[axis], math.dtype, where), math.number(0));
    counts[axis] =
        math.apply("divui", math.apply("addi", extent, math.number(tile[axis] - 1)), math.number(tile[axis]));
    total = math.apply("muli", total, counts[axis]);
  }
  tracer.tile_counts().push_back({tracer.value(total).on_host, math.dtype});

  const ValueId first = value_as(Operand(grid_query("program_id", 0, where), where), math.dtype);
  const ValueId stride = value_as(Operand(grid_query("num_programs", 0, where), where), math.dtype);
  const auto enter = [=] {
    ValueId number = Tracer::current().open_loop(first, total, stride, "tile.independent", where);
    std::vector<ValueId> place(rank);
    for (int axis = rank - 1; axis > 0; --axis) place[axis] = math.take(number, counts[axis]);
    place[0] = number;
    if (rank >= 2 && group_rows > 1) {
      walk_in_bands(math, place[rank - 2], place[rank - 1], counts[rank - 2], counts[rank - 1], group_rows);
    }
    for (int axis = 0; axis < rank; ++axis)
      place[axis] = math.apply("muli", place[axis], math.number(tile[axis]));
    return place;
  };
  return tracer.begin_loop("tiles_of", enter, corner, where);
}

}  // namespace detail

Range range(const Operand& start, const Operand& stop, const Operand& step) { return {start, stop, step}; }

Range Range::unroll(int factor, Where where) const {
  if (factor < 1 || factor > max_unroll) {
    fail(where, "unroll: the factor is {}; it must be from 1 to {}", factor, max_unroll);
  }
  Range unrolled = *this;
  unrolled.unroll_ = factor;
  return unrolled;
}

Range Range::split(int parts, Where where) const {
  if (parts < 1 || parts > max_cluster) {
    fail(where, "split: there are {} parts; there must be 1 to {}", parts, max_cluster);
  }
  if (side_by_side_) fail(where, "split: the steps of side_by_side are apart already; split a `range`");
  Range shared = *this;
  shared.parts_ = parts;
  shared.last_wave_ = false;
  return shared;
}

Range Range::split_last_wave(int parts, Where where) const {
  Range shared = split(parts, where);
  if (parts == 1) return *this;
  if (parts_ > 1) fail(where, "split_last_wave: the loop is split already; give one of the two 1 part");
  shared.last_wave_ = true;
  return shared;
}

Range side_by_side(int count, Where where) {
  if (count < 1 || count > max_cluster) {
    fail(where, "side_by_side: the count is {}; it must be from 1 to {}", count, max_cluster);
  }
  Range steps(Operand(0, where), Operand(count, where), Operand(1, where));
  steps.side_by_side_ = true;
  return steps;
}

LoopIterator<Index> Range::begin() const {
  Tracer& tracer = Tracer::current();
  const Where where = start_.where();
  std::vector<ValueId> bounds = {scalar_integer(start_, "range: the start"),
                                 scalar_integer(stop_, "range: the stop"),
                                 scalar_integer(step_, "range: the step")};
  const std::optional<std::int64_t> stop = tracer.value(bounds[1]).constant;
  const std::optional<std::int64_t> step = tracer.value(bounds[2]).constant;
  if (step == 0) fail(where, "range: the step is 0; it must be positive or negative");
  const bool passes_i32 = stop && step > 1 && *stop > std::numeric_limits<std::int32_t>::max() - (*step - 1);
  const Counting math{Tracer::is_long(start_) || passes_i32 ? i64 : index_type_for(bounds), where};
  for (ValueId& bound : bounds) bound = cast(bound, math.dtype, where);
  std::vector<std::string> attributes;
  if (unroll_ > 1) attributes.push_back(fmt::format("tile.unroll = {} : i32", unroll_));
  if (parts_ > 1) attributes.push_back(fmt::format("tile.split = {} : i32", parts_));
  if (last_wave_) attributes.emplace_back("tile.last_wave");
  if (side_by_side_) attributes.emplace_back("tile.independent, tile.side_by_side");

  // The compiler's loops count up by a positive step. Any other counts its trips.
  const std::vector<ValueId> counted =
      step > 0
          ? bounds
          : std::vector{math.number(0), count_trips(math, bounds[0], bounds[1], bounds[2]), math.number(1)};
  const auto enter = [=] {
    const ValueId index = Tracer::current().open_loop(counted[0], counted[1], counted[2],
                                                      fmt::format("{}", fmt::join(attributes, ", ")), where);
    return std::vector{step > 0 ? index
                                : math.apply("addi", bounds[0], math.apply("muli", index, bounds[2]))};
  };
  return LoopIterator<Index>(
      [&](std::span<Index> position) { return tracer.begin_loop("range", enter, position, where); });
}

TileOrder grouped(int rows, Where where) {
  if (rows < 1 || rows > max_group_rows) {
    fail(where, "grouped: the band is {} rows; it must be from 1 to {}", rows, max_group_rows);
  }
  TileOrder order;
  order.group_rows_ = rows;
  return order;
}

void when(const Operand& condition, const std::function<void()>& if_true,
          const std::function<void()>& if_false) {
  Tracer::current().branch(scalar_truth(condition, "when"), if_true, if_false, condition.where());
}

void while_loop(const std::function<Tile()>& condition, const std::function<void()>& body, Where where) {
  Tracer::current().while_loop([&] { return scalar_truth(Operand(condition(), where), "while_loop"); }, body,
                               where);
}

void return_if(const Operand& condition) {
  scalar_truth(condition, "return_if");
  Tracer::current().guard(value_as(!condition, boolean), /*in_loop=*/false, condition.where());
}

void continue_if(const Operand& condition) {
  scalar_truth(condition, "continue_if");
  Tracer::current().guard(value_as(!condition, boolean), /*in_loop=*/true, condition.where());
}

Index program_id(int axis, Where where) {
  const Index id = grid_query("program_id", axis, where);
  if (!is_in_library(where)) Tracer::current().usage().program_ids |= 1U << axis;
  return id;
}

Index num_programs(int axis, Where where) {
  const Index count = grid_query("num_programs", axis, where);
  Tracer::current().usage().program_counts |= 1U << axis;
  return count;
}

}  // namespace tilewright
