#include <catch2/catch.hpp>
#include <cmath>

#include "tests/support/device.h"
#include "tests/support/tile_case.h"

using namespace tilewright;
using namespace tilewright::testing;
using std::int64_t;

TEST_CASE("reductions are right on either axis of any tile") {
  const auto [rows, columns, warps] = GENERATE(
      table<int, int, int>({{1, 1, 4}, {1, 1000, 8}, {7, 13, 1}, {16, 128, 4}, {112, 48, 16}, {3, 576, 2}}));
  const int axis = GENERATE(0, 1);
  const DType dtype = rows == 7 ? i64 : f32;
  CAPTURE(rows, columns, warps, axis);
  const auto body = [&](const View& x, const View& out) {
    // Shifted, so that padding would change each result if it were counted.
    const Tile tile = x.load({0, 0}, {rows, columns}) - 20;
    out.store({0, 0}, sum(tile, axis, keep_axis) + 3 * max(tile, axis, keep_axis) +
                          5 * min(-tile, axis - 2).unsqueeze(axis) + tile);
  };
  const Numbers values = small_integers(rows * columns, 1, 9);
  const Tensor out = filled(dtype, {rows, columns}, 0);
  run(kernel("reduce", body).bind({.num_warps = warps}, tensor_of(dtype, {rows, columns}, values), out));
  require_values(out, matrix_of(rows, columns, [&](int64_t i, int64_t j) {
                   double total = 0, largest = -100;
                   for (int k = 0; k < (axis == 0 ? rows : columns); ++k) {
                     const double value = values[axis == 0 ? k * columns + j : i * columns + k] - 20;
                     total += value;
                     largest = std::max(largest, value);
                   }
                   return total - 2 * largest + values[i * columns + j] - 20;
                 }));
}

TEST_CASE("a tile reduces to a scalar, and max passes over NaN") {
  const auto body = [](const View& x, const View& out) {
    out.store({0}, max(x.load({0}, {300}, -50), 0));
    out.store({1}, sum(arange(300), 0).to(f32));
  };
  const Tensor out = filled(f32, {2}, 0);
  run(kernel("to_scalar", body).bind({}, tensor_of(f32, {4}, {std::nan(""), -3, std::nan(""), -7}), out));
  require_values(out, {-3, 44850});
}

TEST_CASE("reshape keeps row-major order") {
  const auto [from, to] = GENERATE(table<Shape, Shape>({{{32, 64}, {8, 4, 64}},
                                                        {{6, 35}, {21, 10}},
                                                        {{7, 1, 9}, {7, 9}},
                                                        {{4096}, {64, 64}},
                                                        {{5, 8, 16}, {5, 128}}}));
  CAPTURE(from.to_string(), to.to_string());
  const auto body = [&](const View& x, const View& out) {
    const Tile tile = x.load(std::vector<Operand>(from.rank(), 0), from) + arange(from.size()).reshape(from);
    out.store(std::vector<Operand>(to.rank(), 0),
              tile.reshape(to) + arange(to.size()).reshape(from).reshape(to));
  };
  const Numbers values = small_integers(from.size(), 1);
  const Tensor out = filled(i32, to, 0);
  run(kernel("reshape", body).bind({}, tensor_of(i32, from, values), out));
  require_values(out, matrix_of(from.size(), 1, [&](int64_t i, int64_t) { return values[i] + 2 * i; }));
}

TEST_CASE("a tile meets its own transpose, and repeats") {
  const int size = GENERATE(6, 48, 128);
  const auto body = [&](const View& x, const View& out) {
    const Tile tile = x.load({0, 0}, {size, size});
    out.store({0, 0}, tile.t() * 2 + tile + repeat(x.load({0, 0}, {1, size / 2}), 1, 2));
  };
  const Numbers values = small_integers(size * size, 1);
  const Tensor out = filled(f16, {size, size}, 0);
  run(kernel("transpose", body).bind({}, tensor_of(f16, {size, size}, values), out));
  require_values(out, matrix_of(size, size, [&](int64_t i, int64_t j) {
                   return values[j * size + i] * 2 + values[i * size + j] + values[j / 2];
                 }));
}

TEST_CASE("slices put together in another order rotate a tile") {
  const auto [rows, columns, axis, cut] = GENERATE(
      table<int, int, int, int>({{16, 128, 1, 64}, {16, 128, 1, 3}, {64, 32, 0, 16}, {7, 13, 0, 6}}));
  CAPTURE(rows, columns, axis, cut);
  const int extent = axis == 0 ? rows : columns;
  const auto body = [&](const View& x, const View& out) {
    const Tile tile = x.load({0, 0}, {rows, columns});
    out.store({0, 0}, concatenate({tile.slice(axis, cut, extent), -tile.slice(axis, 0, cut)}, axis - 2));
  };
  const Numbers values = small_integers(rows * columns, 1, 100);
  const Tensor out = filled(f16, {rows, columns}, 0);
  run(kernel("rotate", body).bind({}, tensor_of(f16, {rows, columns}, values), out));
  require_values(out, matrix_of(rows, columns, [&](int64_t i, int64_t j) {
                   int64_t& along = axis == 0 ? i : j;
                   along = (along + cut) % extent;
                   return values[i * columns + j] * (along < cut ? -1 : 1);
                 }));
}

TEST_CASE("permute takes each axis from the one that it names") {
  const auto body = [](const View& x, const View& out) {
    out.store({0, 0, 0}, x.load({0, 0, 0}, {3, 8, 20}).permute({2, 0, 1}));
  };
  const Numbers values = small_integers(3 * 8 * 20, 1, 100);
  const Tensor out = filled(f32, {20, 3, 8}, 0);
  run(kernel("permute", body).bind({}, tensor_of(f32, {3, 8, 20}, values), out));
  require_values(out, matrix_of(20, 24, [&](int64_t i, int64_t j) { return values[j * 20 + i]; }));
}
