// Matrix products, alone and in the loops that the compiler pipelines.
#include "tests/differential/generator.h"

namespace tilewright::testing::differential {
namespace {

constexpr int operand_limit = 8;

bool is_fp8(DType dtype) { return is_floating(dtype) && size_in_bytes(dtype) == 1; }

}  // namespace

Feed Generator::dot_operand(const Shape& shape, DType dtype, int inner_axis, std::int64_t length, int depth) {
  const int limit = is_fp8(dtype) ? operand_limit / 2 : operand_limit;
  const auto fitted = [=, this](const Value& from) { return converted(within(from, limit), dtype); };
  const bool is_small = shape.size() <= 2 * max_elements_;
  if (is_small && choose_.percent(12)) {
    // The same tile in every trip, as the queries are in attention.
    return [fixed = fitted(value(shape, dtype, depth))](const Tile&) { return fixed; };
  }
  if (is_small && choose_.percent(15)) {
    return [=, this](const Tile&) { return fitted(value(shape, choose_.percent(50) ? dtype : f32, depth)); };
  }
  if (size_in_bytes(dtype) == 2 && inner_axis == 0 && shape[1] % 2 == 0 && choose_.percent(15)) {
    // Weights of 4 bits, which travel as bytes.
    const Feed next = feed({shape[0], shape[1] / 2}, i8, inner_axis, length);
    return [=, code = choose_.among({i4, e2m1})](const Tile& position) {
      const Tile weights = next(position).tile.bitcast(code).to(dtype);
      return Value{code == e2m1 ? floor(weights) : weights, operand_limit};
    };
  }
  if (choose_.percent(50)) {
    const Feed next = feed(shape, is_small && choose_.percent(10) ? i8 : dtype, inner_axis, length);
    return [=](const Tile& position) { return fitted(next(position)); };
  }
  const Feed next = feed({shape[1], shape[0]}, dtype, 1 - inner_axis, length);
  return [=](const Tile& position) {
    const Value tile = fitted(next(position));
    return Value{tile.tile.t(), tile.bound};
  };
}

Value Generator::chained(const Shape& shape) {
  const DType dtype = choose_.among({f16, bf16});
  const std::int64_t step = choose_.among({16, 32}), inner = choose_.among({16, 32});
  const std::int64_t length = choose_.between(0, plan_.options.num_stages + 2) * step;
  const Tile queries = converted(within(loaded({shape[0], inner}, dtype, 0), operand_limit), dtype).tile;
  const Feed keys = dot_operand({inner, step}, dtype, 1, length, 0);
  const Feed values = dot_operand({step, shape[1]}, dtype, 0, length, 0);
  Tile total = zeros(shape, f32), row_sums = zeros({shape[0], 1}, f32);
  loop(length, step, [&](const Tile& position) {
    const Tile weights = (dot(queries, keys(position).tile).to(i32) % operand_limit).to(dtype);
    if (choose_.percent(50)) row_sums += sum(weights.to(f32), 1, keep_axis);
    total = (choose_.percent(50) ? total : -1 * total) + dot(weights, values(position).tile);
  });
  return {total + row_sums, static_cast<double>(length) * operand_limit * (operand_limit + 1)};
}

Value Generator::multiplied(const Shape& shape, int depth) {
  if (instances_.back().count <= 16 && choose_.percent(shape[0] >= 128 ? 40 : 5)) return chained(shape);
  const DType dtype = choose_.among({f16, f16, bf16, bf16, e4m3fn, e4m3fn, e5m2, e4m3fnuz, i8, f32, f32});
  const DType right_dtype =
      is_fp8(dtype) && choose_.percent(20) ? (dtype == e4m3fnuz ? e5m2fnuz : e5m2) : dtype;
  const DType sum_dtype = dtype == i8 ? i32 : f32;
  const Precision precision = choose_.percent(60) ? Precision::tf32 : Precision::exact;
  std::int64_t inner = choose_.among({32, 32, 64, 64, 96, 128}) / size_in_bytes(dtype);
  if (!tidy_ && choose_.percent(35)) inner = choose_.among({1, 3, 8, 12, 20, 40});
  // Bounds the registers that a thread needs to copy an operand.
  while (inner > 8 && inner * std::max(shape[0], shape[1]) > plan_.options.num_warps * 1024) inner /= 2;

  const bool in_loop = instances_.back().count <= 16 && choose_.percent(65);
  const std::int64_t trips = in_loop ? choose_.between(0, plan_.options.num_stages + 2) : 1;
  const std::int64_t length = (trips * inner) - (trips > 0 && choose_.percent(30) ? choose_.below(inner) : 0);
  const Feed left = dot_operand({shape[0], inner}, dtype, 1, length, depth);
  const Feed right = dot_operand({inner, shape[1]}, right_dtype, 0, length, depth);

  Tile total = choose_.percent(75) ? zeros(shape, sum_dtype) : within(value(shape, sum_dtype, 0), 64).tile;
  Tile row_sums = zeros({shape[0], 1}, sum_dtype);
  const bool uses_left_twice = choose_.percent(15);
  const auto step = [&](const Tile& position) {
    const Value a = left(position);
    const Value b = right(position);
    const Tile product = dot(a.tile, b.tile, precision);
    if (uses_left_twice) row_sums += sum(a.tile, 1, keep_axis);
    const int form = choose_.below(20);
    if (form < 4) {
      const Shape scales = choose_.among<Shape>({{}, {1, 1}, {shape[0], 1}, {1, shape[1]}});
      total += product * converted(within(loaded(scales, sum_dtype, 0), 8), sum_dtype).tile;
    } else if (form == 4) {
      total = maximum(total, product);
    } else if (form == 5) {
      total = -total + product;
    } else if (form == 6) {
      total = total + product + dot(a.tile, b.tile, precision);
    } else {
      total += product;
    }
    if (has_room(4) && choose_.percent(6)) store(choose_.percent(50) ? b : Value{total, 0});
  };
  if (in_loop) {
    loop(length, inner, step);
  } else {
    step(Index(0));
  }
  const double most = 64 + (static_cast<double>(trips * inner) * operand_limit * operand_limit * 9);
  return {uses_left_twice ? total + row_sums : total, most};
}

}  // namespace tilewright::testing::differential
