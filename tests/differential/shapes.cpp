// Operations that move elements between threads: rearrangements, reductions and scans.
#include <algorithm>
#include <numeric>

#include "tests/differential/generator.h"

namespace tilewright::testing::differential {
namespace {

using Tiles = std::vector<Tile>;

Shape with_new_axis(const Shape& shape, int position, std::int64_t extent) {
  std::vector<std::int64_t> extents(shape.begin(), shape.end());
  extents.insert(extents.begin() + position, extent);
  return Shape(extents);
}

std::int64_t any_divisor(Choices& choose, std::int64_t number) {
  std::vector<std::int64_t> divisors;
  for (std::int64_t divisor = 1; divisor <= number; ++divisor) {
    if (number % divisor == 0) divisors.push_back(divisor);
  }
  return divisors[choose.below(std::ssize(divisors))];
}

Shape any_shape_of_size(Choices& choose, std::int64_t size) {
  Shape shape;
  for (int axes = choose.below(3); axes > 0; --axes)
    shape.push_back(any_divisor(choose, size / shape.size()));
  shape.push_back(size / shape.size());
  return shape;
}

}  // namespace

Shape Generator::broadcastable_to(const Shape& shape) {
  if (shape.rank() == 0 || choose_.percent(55)) return shape;
  if (choose_.percent(65)) return with_extent(shape, choose_.below(shape.rank()), 1);
  return Shape(std::span(shape.begin() + choose_.between(1, shape.rank()), shape.end()));
}

Value Generator::rearranged(const Shape& shape, DType dtype, int depth) {
  const int axis = choose_.below(shape.rank());
  const std::int64_t extent = shape[axis];
  const int kind = choose_.below(9);
  if (kind < 2 && shape.rank() > 1) {
    std::vector<int> order(shape.rank());
    std::iota(order.begin(), order.end(), 0);
    for (int i = 1; i < shape.rank(); ++i) std::swap(order[i], order[choose_.below(i == 1 ? 1 : i + 1)]);
    Shape before = shape;
    for (int i = 0; i < shape.rank(); ++i) before[order[i]] = shape[i];
    const Value from = value(before, dtype, depth);
    return {from.tile.permute(order), from.bound};
  }
  if (kind < 4 && shape.size() <= max_elements_) {
    const std::int64_t more = choose_.percent(50) ? extent : choose_.between(1, extent);
    const std::int64_t begin = choose_.among<std::int64_t>({0, more, choose_.between(0, more)});
    const Value from = value(with_extent(shape, axis, extent + more), dtype, depth);
    return {from.tile.slice(axis, begin, begin + extent), from.bound};
  }
  if (kind < 6 && extent > 1) {
    const std::int64_t cut = choose_.percent(50) ? extent / 2 : choose_.between(1, extent - 1);
    const Value first = value(with_extent(shape, axis, cut), dtype, depth);
    const Value second = value(with_extent(shape, axis, extent - cut), dtype, depth);
    return {concatenate({first.tile, second.tile}, axis), std::max(first.bound, second.bound)};
  }
  if (kind == 6) {
    const std::int64_t times = any_divisor(choose_, extent);
    const Value from = value(with_extent(shape, axis, extent / times), dtype, depth);
    return {repeat(from.tile, axis, times), from.bound};
  }
  const Value from = value(any_shape_of_size(choose_, shape.size()), dtype, depth);
  return {from.tile.reshape(shape), from.bound};
}

Value Generator::reduced(const Shape& shape, DType dtype, int depth) {
  // Either the tile has one more axis, or it is reduced and broadcast back, as in a softmax.
  const std::int64_t room = max_elements_ / shape.size();
  const bool keep = shape.rank() == 3 || (shape.rank() > 0 && (room < 2 || choose_.percent(30)));
  const int axis = choose_.below(shape.rank() + (keep ? 0 : 1));
  const Shape whole = keep ? shape : with_new_axis(shape, axis, std::min(room, any_extent()));
  const Value from = within(value(whole, dtype, depth), 1024);
  const Tile& x = from.tile;
  const KeepAxis kept = keep ? keep_axis : KeepAxis::no;
  const auto length = static_cast<double>(whole[axis]);
  const auto along_axis = [&]() -> Value {
    switch (choose_.below(8)) {
      case 0:
      case 1:
        return {(choose_.percent(50) ? max : min)(x, axis, kept, Where::current()), from.bound};
      case 2:
        return {(choose_.percent(50) ? argmax : argmin)(x, axis, kept, Where::current()), length};
      case 3: {
        const auto either = [](const Tile& a, const Tile& b) { return a ^ b; };
        return {reduce(is_floating(dtype) ? x.to(i32) : x, axis, either, kept), 2048};
      }
      case 4: {
        const auto both = [](const Tiles& a, const Tiles& b) {
          return Tiles{maximum(a[0], b[0]).to(a[0].dtype()), a[1] + b[1]};
        };
        const Tiles results = reduce_all({x, x.to(i64)}, axis, both, kept);
        return {results[0].to(i64) + results[1], from.bound * (length + 1)};
      }
      default:
        return {sum(x, axis, kept), from.bound * length};
    }
  };
  const Value result = along_axis();
  return keep ? combined(from, result) : result;
}

Value Generator::scanned(const Shape& shape, DType dtype, int depth) {
  const int axis = choose_.below(shape.rank());
  const Value from = within(value(shape, dtype, depth), 256);
  const double total = from.bound * static_cast<double>(shape[axis]);
  if (choose_.percent(50)) return {cumsum(from.tile, axis), total};
  if (choose_.percent(50)) {
    const auto last_large = [](const Tile& a, const Tile& b) { return select(b > 2, b, a); };
    return {scan(from.tile, axis, last_large), from.bound};
  }
  const auto sum_in_segments = [](const Tiles& a, const Tiles& b) {
    return Tiles{select(b[1], b[0], a[0] + b[0]), a[1] || b[1]};
  };
  return {scan_all({from.tile.to(i32), from.tile == 3}, axis, sum_in_segments)[0], total};
}

}  // namespace tilewright::testing::differential
