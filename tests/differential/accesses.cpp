// Loads, stores and atomics.
#include <algorithm>
#include <memory>
#include <numeric>

#include "tests/differential/generator.h"

namespace tilewright::testing::differential {
namespace {

/// Exact in every type, and small enough that sums of FP8 products are exact on the tensor cores too.
int limit_for(DType dtype) { return is_floating(dtype) && size_in_bytes(dtype) == 1 ? 3 : 7; }

}  // namespace

std::int64_t Generator::any_shift() {
  if (choose_.percent(tidy_ ? 85 : 50)) return 0;
  return tidy_ ? choose_.among({-16, 16, 16, 8, 4}) : choose_.between(-3, 5);
}

Coordinate Generator::read_coordinate(std::int64_t extent, bool is_minor, int depth) {
  if (choose_.percent(is_minor ? 5 : 15)) {
    const Value rows = within(value({extent}, choose_.among({i32, i32, i64}), depth), 8);
    return {rows.tile + 6, -2, 14};
  }
  if (depth > 0 && choose_.percent(20)) return {within(value({}, i32, depth), 2).tile, -2, extent + 1};
  const std::int64_t shift = std::max(any_shift(), 1 - extent);
  if (choose_.percent(50)) return {number(shift), shift, shift + extent - 1};
  const Instance& instance = instances_.back();
  const std::int64_t step = tidy_ ? 16 : choose_.among({1, 2, 4, 8});
  const std::int64_t steps = std::min<std::int64_t>(instance.count, 3);
  return {instance.number % steps * step + number(shift), shift, shift + ((steps - 1) * step) + extent - 1};
}

Window Generator::input(const Shape& shape, DType dtype, int depth) {
  const int leading = shape.rank() < 3 && choose_.percent(15) ? 1 : 0;
  const int rank = leading + shape.rank();
  const int minor = rank == 0 || choose_.percent(70) ? rank - 1 : choose_.below(rank);
  std::vector<Coordinate> coordinates;
  Shape extents;
  for (int axis = 0; axis < rank; ++axis) {
    coordinates.push_back(axis < leading ? Coordinate{instances_.back().number % 3, 0, 2}
                                         : read_coordinate(shape[axis - leading], axis == minor, depth));
    const std::int64_t reached = coordinates.back().high + 1;
    const std::int64_t cut = choose_.percent(60) ? 0 : choose_.between(0, reached / 3);
    extents.push_back(choose_.below(150) == 0 ? 0 : reached - (tidy_ && axis == minor ? cut / 4 * 4 : cut));
  }
  const Array array = lay_out(dtype, extents, minor, limit_for(dtype));
  return {reach(array), array, coordinates, shape};
}

Value Generator::read(const Window& window) {
  const double bound = window.array.limit;
  const int fill = choose_.percent(80) ? 0 : choose_.among({1, -2, 3});
  if (choose_.percent(70)) {
    if (fill == 0) return {window.view.load(window.operands(), window.shape), bound};
    return {window.view.load(window.operands(), window.shape, fill), bound};
  }
  const auto [pointers, mask] = point_at(window);
  if (choose_.percent(85)) return {pointers.load(mask, fill), bound};
  const Value other = converted(counted(window.shape), window.array.dtype);
  return {pointers.load(mask && other.tile != 1, other.tile), std::max(bound, other.bound)};
}

Value Generator::loaded(const Shape& shape, DType dtype, int depth) {
  // A gather may need an array of positions for each axis.
  if (!has_room(4 + shape.rank()) || choose_.percent(8)) return counted(shape);
  return read(input(shape, dtype, depth));
}

Feed Generator::feed(const Shape& shape, DType dtype, int axis, std::int64_t length) {
  if (!has_room(6)) return [=, this](const Tile&) { return converted(within(counted(shape), 4), dtype); };
  const int minor = choose_.percent(65) ? axis : choose_.below(shape.rank());
  std::vector<Coordinate> coordinates;
  Shape extents;
  for (int other = 0; other < shape.rank(); ++other) {
    coordinates.push_back(other == axis ? Coordinate{Index(0), 0, length + shape[axis]}
                                        : read_coordinate(shape[other], other == minor, 0));
    const std::int64_t cut = choose_.percent(30) ? choose_.between(0, shape[other] / 3) : 0;
    extents.push_back(other == axis ? length : std::max<std::int64_t>(coordinates.back().high + 1 - cut, 1));
  }
  const Array array = lay_out(dtype, extents, minor, limit_for(dtype));
  const Window first{reach(array), array, coordinates, shape};
  const auto window_at = [first, axis](const Tile& position) {
    Window window = first;
    window.coordinates[axis].at = position;
    return window;
  };
  if (choose_.percent(80)) return [=, this](const Tile& position) { return read(window_at(position)); };

  // If a trip is skipped the pointers lag behind the mask, which keeps them inside the array.
  const auto carried = std::make_shared<Pointers>(point_at(first).pointers);
  return [=, this](const Tile& position) {
    const Tile tile = carried->load(point_at(window_at(position)).mask);
    *carried += shape[axis] * first.view.stride(axis);
    return Value{tile, static_cast<double>(array.limit)};
  };
}

Window Generator::output(const Shape& shape, DType dtype) {
  const Instance& instance = instances_.back();
  // The instances' parts are stacked along an axis of the tile, or along one of their own.
  const bool own_axis = shape.rank() == 0 || choose_.percent(20);
  const int stacked = own_axis ? -1 : choose_.below(shape.rank());
  std::vector<Coordinate> coordinates;
  Shape extents;
  if (own_axis) {
    coordinates.push_back({instance.number, 0, instance.count - 1});
    extents.push_back(instance.count);
  }
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const std::int64_t extent = shape[axis];
    const std::int64_t shift = std::max(any_shift(), -extent / 4);
    const std::int64_t reached = shift + (extent * (axis == stacked ? instance.count : 1));
    Tile at = tidy_ && shift == 0 ? Tile(Index(0)) : number(shift);
    if (axis == stacked) at = at + instance.number * extent;
    if (choose_.percent(8)) at = at + (arange(extent) * (std::gcd(extent, 3) == 1 ? 3 : 1) + 1) % extent;
    coordinates.push_back({at, shift, reached - 1});
    const std::int64_t cut = choose_.percent(60) ? 0 : choose_.between(-2, extent / 4);
    extents.push_back(reached - (tidy_ ? cut / 4 * 4 : cut));
  }
  const int minor = choose_.percent(80) ? extents.rank() - 1 : choose_.below(extents.rank());
  const Array array = lay_out(dtype, extents, minor, 7);
  return {reach(array), array, coordinates, shape};
}

void Generator::write(const Window& window, const Tile& tile) {
  if (choose_.percent(70)) {
    window.view.store(window.operands(), tile);
    return;
  }
  const auto [pointers, mask] = point_at(window);
  pointers.store(tile, choose_.percent(20) ? mask && tile != 2 : mask);
}

void Generator::store(const Value& stored) {
  if (has_room(1)) write(output(stored.tile.shape(), stored.tile.dtype()), stored.tile);
}

void Generator::accumulate_atomically(const Value& added) {
  if (!has_room(1)) return;
  const Atomic kind = choose_.among({Atomic::add, Atomic::add, Atomic::min, Atomic::max});
  const Tile tile = within(added, 64).tile.to(choose_.among({i32, i64, f32}));
  const Shape shape = tile.shape();
  if (choose_.percent(40)) {
    // A histogram: elements of one tile meet at an address too.
    const int bins = choose_.between(1, 40);
    const Tile bin = (tile.to(i32) + arange(shape.size()).reshape(shape)) % (bins + 2);
    const View view = reach({.dtype = tile.dtype(), .extents = {bins}, .strides = {1}, .limit = 7});
    (view.pointer() + bin).atomic(kind, tile, bin >= 0 && bin < bins);
    return;
  }
  // All instances meet in one window.
  const Scope scope(*this);
  instances_.push_back({Index(0), 1});
  const Window window = output(shape, tile.dtype());
  window.view.atomic(kind, window.operands(), tile, choose_.among({Ordering::relaxed, Ordering::release}));
}

Value Generator::through_memory(const Value& stored) {
  if (!has_room(4)) return stored;
  const Value small = within(stored, 64);
  const DType dtype = small.tile.dtype();
  const Window window = output(small.tile.shape(), dtype);
  const int bytes = size_in_bytes(dtype);
  if (bytes == 1 || choose_.percent(50)) {
    write(window, small.tile);
    return {read(window).tile, 64};
  }
  // No other instance shares the window, so what an atomic returns is known too.
  const Ordering ordering = choose_.among({Ordering::relaxed, Ordering::acquire, Ordering::acquire_release});
  const Atomic kind =
      bytes == 2 ? Atomic::add : choose_.among({Atomic::add, Atomic::min, Atomic::max, Atomic::exchange});
  if (choose_.percent(50)) return {window.view.atomic(kind, window.operands(), small.tile, ordering), 8};
  const auto [pointers, mask] = point_at(window);
  if (bytes > 2 && choose_.percent(40)) return {pointers.compare_and_swap(2, small.tile, mask, ordering), 8};
  return {pointers.atomic(kind, small.tile, mask, ordering), 8};
}

}  // namespace tilewright::testing::differential
