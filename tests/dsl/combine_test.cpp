#include <algorithm>
#include <catch2/catch.hpp>
#include <cmath>

#include "tests/support/device.h"
#include "tests/support/tile_case.h"

using namespace tilewright;
using namespace tilewright::testing;
using std::int64_t;

namespace {

using TileList = std::vector<Tile>;

}  // namespace

TEST_CASE("argmax and argmin name the first of equal elements") {
  const auto [rows, columns, axis] = GENERATE(table<int, int, int>({{5, 300, 1}, {70, 9, 0}, {1, 1, 1}}));
  CAPTURE(rows, columns, axis);
  const auto body = [&](const View& x, const View& out) {
    // Shifted, so that padding would win if it were counted.
    const Tile tile = x.load({0, 0}, {rows, columns});
    out.store({0, 0}, argmax(tile - 50, axis));
    out.store({1, 0}, argmin(tile + 50, axis));
  };
  const Numbers values = small_integers(rows * columns, 1, 20);
  const int lines = axis == 0 ? columns : rows;
  const Tensor out = filled(i32, {2, lines}, -1);
  run(kernel("positions", body).bind({}, tensor_of(f16, {rows, columns}, values), out));
  require_values(out, matrix_of(2, lines, [&](int64_t least, int64_t i) {
                   const Numbers line = matrix_of(rows * columns / lines, 1, [&](int64_t k, int64_t) {
                     return values[axis == 0 ? k * columns + i : i * columns + k] * (least == 1 ? -1 : 1);
                   });
                   return std::ranges::max_element(line) - line.begin();
                 }));
}

TEST_CASE("argmax and argmin pass over NaN unless there is nothing else") {
  const auto body = [](const View& x, const View& out) {
    out.store({0}, concatenate({argmax(x.load({0, 0}, {2, 4}), 1), argmin(x.load({0, 0}, {2, 4}), 1)}, 0));
  };
  const double nan = std::nan("");
  const Tensor out = filled(i32, {4}, -1);
  run(kernel("nan", body).bind({}, tensor_of(f32, {2, 4}, {nan, -5, nan, -2, nan, nan, nan, nan}), out));
  require_values(out, {3, 0, 1, 0});
}

TEST_CASE("a whole warp finds extremes of either sign in one instruction, and passes over NaN") {
  const auto body = [](const View& x, const View& out) {
    const Tile lines = x.load({0, 0}, {4, 128});
    out.store({0}, concatenate({max(lines, 1), min(lines, 1)}, 0));
  };
  const double nan = std::nan(""), infinity = std::numeric_limits<double>::infinity();
  const Numbers values = matrix_of(4, 128, [&](int64_t row, int64_t column) {
    const auto step = static_cast<double>(column);
    return std::array{column < 8 ? nan : step - 100, -1 - step, column == 77 ? -infinity : nan, nan}[row];
  });
  const Tensor x = tensor_of(f32, {4, 128}, values), out = filled(f32, {8}, 0);
  const Call call = kernel("extremes", body).bind({}, x, out);
  CHECK_THAT(call.compile("sm_80", Stage::assembly).output, Catch::Contains("redux.sync"));
  run(call);
  require_values(out, {27, -1, -infinity, nan, -92, -128, -infinity, nan});
}

TEST_CASE("a reduction takes a function of one tile or of several") {
  const auto body = [](const View& x, const View& out) {
    const Tile tile = x.load({0, 0}, {3, 211});
    const auto largest_and_count = [](const TileList& a, const TileList& b) {
      return TileList{maximum(a[0], b[0]), select(a[0] >= b[0], a[1], 0) + select(b[0] >= a[0], b[1], 0)};
    };
    const TileList found = reduce_all({tile.to(f32), full({3, 211}, 1, i64)}, 1, largest_and_count);
    out.store({0, 0}, found[0].to(i32));
    out.store({1, 0}, found[1].to(i32));
    out.store({2, 0}, reduce(tile, -1, [](const Tile& a, const Tile& b) { return a ^ b; }));
  };
  const Numbers values = small_integers(3 * 211, 1, 30);
  const Tensor out = filled(i32, {3, 3}, -1);
  run(kernel("custom", body).bind({}, tensor_of(i32, {3, 211}, values), out));
  require_values(out, matrix_of(3, 3, [&](int64_t kind, int64_t row) {
                   const std::span line = std::span(values).subspan(row * 211, 211);
                   const double largest = std::ranges::max(line);
                   int parity = 0;
                   for (const double value : line) parity ^= static_cast<int>(value);
                   return std::array<double, 3>{largest, 1.0 * std::ranges::count(line, largest),
                                                1.0 * parity}[kind];
                 }));
}

TEST_CASE("a scan combines in order, along short and long lines") {
  const auto [rows, columns, axis, warps] = GENERATE(table<int, int, int, int>(
      {{1, 1, 1, 4}, {7, 45, 1, 2}, {45, 7, 0, 4}, {1, 2048, 1, 8}, {2, 601, 1, 4}, {520, 2, 0, 4}}));
  CAPTURE(rows, columns, axis, warps);
  const auto body = [&](const View& x, const View& out) {
    const Tile tile = x.load({0, 0}, {rows, columns});
    // Composes the maps h -> factor * h + term, which does not commute.
    const auto compose = [](const TileList& a, const TileList& b) {
      return TileList{a[0] * b[0], a[1] * b[0] + b[1]};
    };
    out.store({0, 0, 0}, scan_all({select(tile > 1, -1, 1), tile.to(i32)}, axis, compose)[1]);
    out.store({1, 0, 0}, cumsum(tile, axis));
    out.store({2, 0, 0}, scan(tile, axis, [](const Tile& a, const Tile&) { return a; }).to(i32));
  };
  const Numbers values = small_integers(rows * columns, 1, 100);
  const Tensor out = filled(i32, {3, rows, columns}, -1);
  run(kernel("scan", body).bind({.num_warps = warps}, tensor_of(i8, {rows, columns}, values), out));
  Numbers expected;
  for (int kind = 0; kind < 3; ++kind) {
    for (int i = 0; i < rows * columns; ++i) {
      const bool is_first = (axis == 0 ? i / columns : i % columns) == 0;
      const double before = is_first ? 0 : expected.end()[axis == 0 ? -columns : -1];
      const double factor = kind == 0 && values[i] > 1 ? -1 : 1;
      expected.push_back(kind == 2 && !is_first ? before : factor * before + values[i]);
    }
  }
  require_values(out, expected);
}

TEST_CASE("a running sum of rows crosses lanes only after its loop, unless a step reads it") {
  const bool is_read = GENERATE(false, true);
  CAPTURE(is_read);
  const auto body = [](bool reads, const View& x, const View& out) {
    Tile total = zeros({16}, f32), greatest = total;
    for (const Index& k : range(0, x.extent(1), 32)) {
      total = total * 2 + sum(x.load({0, k}, {16, 32}), 1);
      if (reads) greatest = maximum(greatest, total);
    }
    out.store({0}, total + greatest);
  };
  const Numbers x = small_integers(16 * 96, 1, 9);
  const Tensor in = tensor_of(f32, {16, 96}, x), out = filled(f32, {16}, -1);
  const Call call = kernel("running", body).bind({.num_stages = 1}, is_read, in, out);
  CHECK(Catch::Contains("sum_lanes").match(call.compile("sm_90a", Stage::gpu).output) != is_read);
  run(call);
  require_values(out, matrix_of(16, 1, [&](int64_t i, int64_t) {
                   double total = 0, greatest = 0;
                   for (auto step = x.begin() + (i * 96); step < x.begin() + ((i + 1) * 96); step += 32) {
                     total = std::accumulate(step, step + 32, 2 * total);
                     if (is_read) greatest = std::max(greatest, total);
                   }
                   return total + greatest;
                 }));
}
