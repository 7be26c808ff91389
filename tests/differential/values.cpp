// The choice of an operation, and the elementwise ones.
#include <algorithm>
#include <cmath>

#include "tests/differential/generator.h"

namespace tilewright::testing::differential {
namespace {

/// Elementwise results may round, as they do so alike everywhere. They must only stay finite.
int capacity(DType dtype) { return size_in_bytes(dtype) >= 4 ? 1 << 20 : 1 << 12; }

double power_of_two_above(double bound) { return std::exp2(std::ceil(std::log2(std::max(bound, 1.0)))); }

}  // namespace

Value Generator::value(const Shape& shape, DType dtype, int depth) {
  const std::optional<Value> old = choose_.percent(30) ? reused(shape) : std::nullopt;
  if (old) return converted(*old, dtype);
  const bool is_leaf = depth <= 0 || budget_ <= 0;
  if (!is_leaf) --budget_;
  values_.push_back(converted(is_leaf ? loaded(shape, dtype, 0) : operation(shape, dtype, depth - 1), dtype));
  return values_.back();
}

Value Generator::operation(const Shape& shape, DType dtype, int depth) {
  const int kind = choose_.below(100);
  if (kind < 14) {
    const Value left = value(shape, dtype, depth);
    return combined(left, value(broadcastable_to(shape), choose_.percent(80) ? dtype : any_dtype(), depth));
  }
  if (kind < 19) {
    const Value condition = compared(broadcastable_to(shape), depth);
    const Value left = value(shape, dtype, depth);
    const Value right = value(broadcastable_to(shape), dtype, 0);
    return {select(condition.tile, left.tile, right.tile), std::max(left.bound, right.bound)};
  }
  if (kind < 29) {
    if (dtype == boolean) return compared(shape, depth);
    return is_floating(dtype) ? float_function(shape, dtype, depth) : integer_function(shape, dtype, depth);
  }
  if (kind < 33) return value(shape, any_dtype(), depth);
  if (kind < 45) return reduced(shape, dtype, depth);
  if (kind < 54) return looped(shape, dtype, depth);
  if (kind < 59) return branched(shape, dtype, depth);
  if (kind < 64) return through_memory(value(shape, dtype, depth));
  if (kind < 68 || shape.rank() == 0) return loaded(shape, dtype, depth + 1);
  if (kind < 75) return scanned(shape, dtype, depth);
  if (kind < 82 && shape.rank() == 2) return multiplied(shape, depth);
  return rearranged(shape, dtype, depth);
}

std::optional<Value> Generator::reused(const Shape& shape) {
  const int first = values_.empty() ? 0 : choose_.below(std::ssize(values_));
  for (std::size_t i = 0; i < values_.size(); ++i) {
    const Value& old = values_[(first + i) % values_.size()];
    const Shape from = old.tile.shape();
    const bool is_transpose = shape.rank() == 2 && from == Shape{shape[1], shape[0]};
    if (is_transpose && (from != shape || choose_.percent(30))) return Value{old.tile.t(), old.bound};
    if (from.size() == shape.size()) return Value{old.tile.reshape(shape), old.bound};
    for (int axis = 0; axis < from.rank() && from.rank() == shape.rank(); ++axis) {
      if (shape[axis] > from[axis] || with_extent(from, axis, shape[axis]) != shape) continue;
      return Value{old.tile.slice(axis, from[axis] - shape[axis], from[axis]), old.bound};
    }
  }
  return std::nullopt;
}

Value Generator::counted(const Shape& shape) {
  const Tile positions = arange(shape.size()).reshape(shape);
  const int modulus = choose_.among({5, 7, 13});
  return {(positions * choose_.between(1, 4) + instances_.back().number) % modulus - 2, 10};
}

Value Generator::converted(const Value& from, DType dtype) {
  if (dtype == boolean) return {choose_.percent(30) ? from.tile.to(boolean) : from.tile > 0, 1};
  const Value small = within(from, capacity(dtype));
  if (dtype == i8)
    return {small.tile.to(i8, {.saturate = choose_.percent(30)}), std::min(small.bound, 128.0)};
  return {small.tile.to(dtype), power_of_two_above(small.bound)};
}

Value Generator::within(const Value& from, int limit) {
  if (from.bound <= limit) return from;
  const DType dtype = from.tile.dtype();
  // A clamp would hide an error in most elements of a tile that is far too large.
  if (from.bound <= 2 * limit && choose_.percent(50)) {
    return {clamp(from.tile, -limit, limit).to(dtype), static_cast<double>(limit)};
  }
  const Tile whole = is_floating(dtype) ? from.tile.to(i32) : from.tile;
  return {(whole % (limit + 1)).to(dtype), static_cast<double>(limit)};
}

Value Generator::combined(const Value& left, const Value& right) {
  const int kind = choose_.below(8);
  const bool is_narrow = size_in_bytes(left.tile.dtype()) < 4 || size_in_bytes(right.tile.dtype()) < 4;
  const int limit = kind < 2 ? 64 : (is_narrow ? 1 << 12 : 1 << 20);
  const Value a = within(left, limit);
  const Value b = within(right, limit);
  // Twice the bound leaves room for rounding.
  switch (kind) {
    case 0:
      return {a.tile * b.tile, 2 * a.bound * b.bound};
    case 1:
      return {fma(a.tile, b.tile, a.tile), 2 * a.bound * (b.bound + 1)};
    case 2:
      return {(choose_.percent(50) ? minimum : maximum)(a.tile, b.tile), 2 * std::max(a.bound, b.bound)};
    case 3:
    case 4:
      return {a.tile - b.tile, 2 * (a.bound + b.bound)};
    default:
      return {a.tile + b.tile, 2 * (a.bound + b.bound)};
  }
}

Value Generator::compared(const Shape& shape, int depth) {
  const DType dtype = any_dtype();
  const Tile a = value(shape, dtype, depth).tile;
  const Tile b = value(broadcastable_to(shape), dtype, 0).tile;
  switch (choose_.below(6)) {
    case 0:
      return {a < b, 1};
    case 1:
      return {a >= b, 1};
    case 2:
      return {a == b || a > 2, 1};
    case 3:
      return {a != b && !(b <= -2), 1};
    case 4:
      return {(a > 0) ^ (b > 0), 1};
    default:
      return {~(a > b) & (a != 1), 1};
  }
}

Value Generator::integer_function(const Shape& shape, DType dtype, int depth) {
  const Value left = within(value(shape, dtype, depth), 1024);
  const Tile& a = left.tile;
  const Tile b = within(value(broadcastable_to(shape), dtype, 0), 1024).tile;
  const int bits = 8 * size_in_bytes(dtype);
  if (choose_.percent(20)) {
    // Through another type, whose arithmetic wraps and compares in its own way.
    const DType other = choose_.among({i16, u8, u16, u32, u64});
    const Tile x = a.to(other), y = b.to(other);
    const Tile mixed = choose_.percent(50) ? maximum(x * y, x >> 3) : select(x < y, x - y, x / (y | 1));
    return {(mixed % 101).to(dtype), 101};
  }
  if (a.shape().rank() > 0 && bits > 8 && choose_.percent(10))
    return {(a.bitcast(u8) & 3).bitcast(dtype) & 0x3FF, 1024};
  if (a.shape().rank() > 0 && choose_.percent(15)) return unpacked(a.to(i8), dtype);
  switch (choose_.below(9)) {
    case 0:
      return {(a & b) ^ ~(a | 5), 4096};
    case 1:
      return {a << (b & 7), 1 << 18};
    case 2:
      return {a >> b, left.bound};
    case 3:
      return {shift_right_logical(a, bits - 1 - (b & 3)), 16};
    case 4:
      return {a / ((b & 7) + 1), left.bound};
    case 5:
      return {a % (b | 1) + a / 4, 2 * left.bound};
    case 6:
      return {(a.to(i64) * 0x1'4000'0001 + b) >> choose_.between(24, 33), 1 << 20};
    case 7:
      return {abs(a) - b, 2048};
    default:
      return {-a, left.bound};
  }
}

Value Generator::unpacked(const Tile& bytes, DType dtype) {
  const DType code = choose_.among({i4, u4, e2m1});
  // Twice any e2m1 is a whole number.
  const Tile wide = bytes.bitcast(code).to(choose_.among({f16, bf16, f32})) * 2;
  Shape pairs = bytes.shape();
  pairs.push_back(2);
  return {sum(wide.reshape(pairs), pairs.rank() - 1).to(i32).to(dtype), 64};
}

Value Generator::float_function(const Shape& shape, DType dtype, int depth) {
  const Value from = within(value(shape, dtype, depth), 1024);
  const Tile& x = from.tile;
  if (choose_.percent(10)) return {x.to(choose_.among({i4, u4, e2m1})).to(dtype), 16};
  if (choose_.percent(5)) return {(abs(x.to(f32)) + 1).to(e8m0).to(f32), 2048};
  switch (choose_.below(7)) {
    case 0:
      return {floor(x * 0.25), from.bound};
    case 1:
      return {ceil(x / 2), from.bound};
    case 2:
      return {(x * 0.25).to(i32, {choose_.among({Rounding::nearest_even, Rounding::nearest_away})}),
              from.bound};
    case 3:
      return {(x.to(f32) * 3).to(dtype, {.rounding = Rounding::toward_zero}), 3 * from.bound};
    case 4:
      // Without the sign, which for a zero depends on the order of a sum.
      if (size_in_bytes(dtype) == 1) return {x.bitcast(i8) & 0x7F, 128};
      return {(x.to(f32).bitcast(i32) >> 19) & 0xFFF, 4096};
    case 5:
      return {abs(x), from.bound};
    default:
      return {-x, from.bound};
  }
}

}  // namespace tilewright::testing::differential
