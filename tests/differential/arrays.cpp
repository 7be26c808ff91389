// How a random program's arrays lie in memory, and the ways in which it reaches them.
#include <algorithm>

#include "tests/differential/generator.h"

namespace tilewright::testing::differential {

std::vector<Operand> Window::operands() const {
  std::vector<Operand> all;
  all.reserve(coordinates.size());
  for (const Coordinate& coordinate : coordinates) all.emplace_back(coordinate.at);
  return all;
}

bool Generator::has_room(int arrays) const {
  constexpr int most_axes = 4;
  int slots = max_scalars + max_arrays + (2 * most_axes * arrays);
  for (const Array& array : plan_.arrays) slots += 2 * array.extents.rank();
  return std::ssize(plan_.arrays) + arrays <= max_arrays && slots <= detail::max_argument_slots;
}

Array Generator::lay_out(DType dtype, const Shape& extents, int minor, int limit) {
  const int bytes = tidy_ && choose_.percent(90) ? 16 : choose_.among({1, 1, 4, 8, 16});
  const std::int64_t granule = std::max(1, bytes / size_in_bytes(dtype));
  Array array{dtype, extents, extents, granule * choose_.below(3), limit};
  array.constant_last_extent = extents.rank() > 0 && choose_.percent(25);
  array.any_layout = choose_.percent(4);
  if (extents.rank() == 0) return array;

  array.strides[minor] = !tidy_ && choose_.percent(10) ? 2 : 1;
  std::int64_t stride = std::max<std::int64_t>(extents[minor], 1) * array.strides[minor];
  for (int axis = extents.rank() - 1; axis >= 0; --axis) {
    if (axis == minor) continue;
    array.strides[axis] = (((stride + granule - 1) / granule) + choose_.below(2)) * granule;
    stride = array.strides[axis] * std::max<std::int64_t>(extents[axis], 1);
  }
  return array;
}

View Generator::argument(const Array& array) {
  plan_.arrays.push_back(array);
  if (!views_.empty()) return views_[plan_.arrays.size() - 1];
  const std::vector<Operand> ones(array.extents.rank(), 1);
  return pointers_at(full({}, 0, i64), array.dtype).view(ones, ones);
}

View Generator::reach(const Array& array) {
  const int index = static_cast<int>(plan_.arrays.size());
  const View given = argument(array);
  if (choose_.percent(82)) return given;

  const auto first_element = [&] {
    if (!has_room(3) || choose_.percent(50)) return given.pointer();
    const Tile address = argument({.dtype = i64, .address_of = index}).load({}, {});
    const bool is_aligned = array.misalignment * size_in_bytes(array.dtype) % 16 == 0;
    return pointers_at(is_aligned ? multiple_of(address, 16) : address, array.dtype);
  };
  std::vector<Operand> extents;
  std::vector<Operand> strides;
  for (int axis = 0; axis < array.extents.rank(); ++axis) {
    extents.emplace_back(number(array.extents[axis]));
    strides.emplace_back(array.strides[axis] == 1 ? Tile(Index(1)) : number(array.strides[axis]));
  }
  if (choose_.percent(70)) return first_element().view(extents, strides);
  const int detour = choose_.among({1, 4, 16});
  return (first_element() + number(detour) - detour).view(extents, strides);
}

MaskedPointers Generator::point_at(const Window& window) {
  const int leading = window.view.rank() - window.shape.rank();
  const DType offset_type = choose_.percent(20) ? i64 : i32;
  MaskedPointers result{window.view.pointer(), full({}, true, boolean)};
  for (int axis = 0; axis < window.view.rank(); ++axis) {
    const Coordinate& coordinate = window.coordinates[axis];
    Tile positions = coordinate.at;
    if (axis >= leading) {
      if (positions.shape().rank() == 0) positions = positions + arange(window.shape[axis - leading]);
      for (int later = axis + 1; later < window.view.rank(); ++later) positions = positions.unsqueeze(-1);
    }
    const bool is_known = choose_.percent(40);
    const Index stride = is_known ? Index(window.array.strides[axis]) : window.view.stride(axis);
    const Index extent = is_known ? Index(window.array.extents[axis]) : window.view.extent(axis);
    result.pointers += positions.to(offset_type) * stride;
    if (coordinate.low < 0) result.mask = result.mask && positions >= 0;
    if (coordinate.high >= window.array.extents[axis]) {
      result.mask = result.mask && (choose_.percent(75) ? positions < extent : extent - 1 >= positions);
    }
  }
  return result;
}

}  // namespace tilewright::testing::differential
