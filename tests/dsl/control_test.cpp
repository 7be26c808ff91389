#include <catch2/catch.hpp>
#include <cmath>

#include "tests/support/device.h"
#include "tests/support/tile_case.h"

using namespace tilewright;
using namespace tilewright::testing;
using std::int64_t;

TEST_CASE("a loop carries values for every number of steps and unroll factor") {
  const int factor = GENERATE(1, 3, 4);
  const auto fibonacci = kernel("fibonacci", [&](const Scalar<std::int32_t>& stop, const View& out) {
    Tile previous = arange(40);
    Tile current = full({40}, 1, i32);
    Index total = 0;
    for (const Index& i : range(2, stop, 3).unroll(factor)) {
      const Tile next = previous + current;
      previous = current;
      current = next;
      total += i;
    }
    out.store({0}, current + previous * 1000);
    out.store({40}, total);
  });
  const Tensor out = filled(i32, {41}, -1);
  run(fibonacci.bind({}, 0, out));
  for (int stop = -4; stop < 32; ++stop) {
    CAPTURE(factor, stop);
    fibonacci(stream(), {}, stop, out);
    require_values(out, matrix_of(41, 1, [&](int64_t lane, int64_t) {
                     int64_t previous = lane, current = 1, total = 0;
                     for (int i = 2; i < stop; total += i, i += 3)
                       previous = std::exchange(current, previous + current);
                     return lane == 40 ? total : current + previous * 1000;
                   }));
  }
}

TEST_CASE("branches and nested loops carry values") {
  const auto body = [](const View& counts, const View& out) {
    const Index row = program_id(1) * num_programs(0) + program_id(0);
    std::vector<Tile> sums(2, zeros({1, 8}, f32));
    for (const Index& i : range(0, counts.load({row}, {}))) {
      for (const Index& j : range(0, i)) {
        Tile step;
        when(j % 2 == 0, [&] { step = full({1, 8}, j, f32); }, [&] { step = full({1, 8}, -1, f32); });
        when(i > 2, [&] { sums[1] += step; });
        sums[0] += step;
      }
    }
    out.store({row, 0}, sums[0] + 100 * sums[1]);
  };
  const Tensor out = filled(f32, {6, 8}, -1);
  run(kernel("nested", body).bind({.grid = {3, 2}}, tensor_of(i32, {6}, {0, 1, 2, 3, 4, 5}), out));
  const Numbers expected = {0, 0, 0, -1, 100, 100};
  require_values(out, matrix_of(6, 8, [&](int64_t row, int64_t) { return expected[row]; }));
}

TEST_CASE("tiles_of visits each tile once, in any order") {
  const int band = GENERATE(1, 3, 64);
  const auto body = [&](const View& counts) {
    for (const auto& [b, m, n] : tiles_of(counts, {1, 4, 8}, grouped(band))) {
      counts.store({b, m, n}, counts.load({b, m, n}, {4, 8}) + 1);
    }
  };
  const Tensor counts = filled(i32, {3, 41, 50}, 0);
  run(kernel("visit", body).bind({}, counts));
  require_values(counts, Numbers(counts.shape().size(), 1));
}

TEST_CASE("tiles_of takes an extent that only the device knows") {
  const auto body = [](const View& length, const View& out) {
    for (const auto& [i] : tiles_of({length.load({0}, {})}, {16})) out.store({i}, i + arange(16));
  };
  const Tensor out = filled(i32, {20000}, -1);
  run(kernel("device_count", body).bind({}, tensor_of(i32, {1}, {16000}), out));
  require_values(out, matrix_of(20000, 1, [](int64_t i, int64_t) { return i < 16000 ? i : -1; }));
}

TEST_CASE("a program sees its own earlier stores") {
  const auto body = [](const View& x) {
    for ([[maybe_unused]] const Index& step : range(0, 5)) x.store({0, 0}, x.load({0, 0}, {64, 64}).t() + 1);
  };
  const Numbers values = small_integers(64 * 64, 1);
  const Tensor x = tensor_of(f32, {64, 64}, values);
  run(kernel("in_place", body).bind({.num_warps = 8}, x));
  require_values(x, matrix_of(64, 64, [&](int64_t i, int64_t j) { return values[j * 64 + i] + 5; }));
}

TEST_CASE("a while loop runs until every element is done, or not at all") {
  const auto body = [](const View& x, const View& out) {
    Tile number = x.load({program_id(0), 0}, {3});
    Tile steps = zeros({3}, i32);
    while_loop([&] { return max(number, 0) > 1; },
               [&] {
                 steps += number > 1;
                 number = select(number == 1, 1, select(number % 2 == 0, number / 2, 3 * number + 1));
               });
    out.store({program_id(0), 0}, steps);
  };
  const Tensor out = filled(i32, {2, 3}, -1);
  run(kernel("collatz", body).bind({.grid = {2}}, tensor_of(i32, {2, 3}, {6, 1, 27, 1, 1, 1}), out));
  require_values(out, {8, 0, 111, 0, 0, 0});
}

TEST_CASE("return_if ends a program of a 3-D grid, and keeps what it has stored") {
  const auto body = [](const View& out) {
    const Index program = (program_id(0) * num_programs(1) + program_id(1)) * num_programs(2) + program_id(2);
    out.store({program}, program);
    return_if(program_id(1) == 1);
    out.store({program}, program + 100);
    return_if(program_id(2) == 0);
    out.store({program}, program + 200);
  };
  const Tensor out = filled(i32, {12}, -1);
  run(kernel("early", body).bind({.grid = {2, 3, 2}}, out));
  require_values(out, {100, 201, 2, 3, 104, 205, 106, 207, 8, 9, 110, 211});
}

TEST_CASE("continue_if skips the rest of a trip, and keeps what came before it") {
  const int unroll = GENERATE(1, 3);
  const auto body = [&](const View& out) {
    Tile trips = zeros({}, i32);
    Tile total = zeros({}, i32);
    for (const Index& i : range(0, out.extent(0) - 2).unroll(unroll)) {
      trips += 1;
      continue_if(i % 3 == 1);
      total += i;
      continue_if(i == 5);
      out.store({i + 2}, total);
    }
    out.store({0}, trips);
    out.store({1}, total);
  };
  const Tensor out = filled(i32, {10}, -1);
  run(kernel("skip", body).bind({}, out));
  require_values(out, {8, 16, 0, -1, 2, 5, -1, -1, 16, -1});
}

TEST_CASE("deep nests and long chains compile") {
  const auto body = [](const Scalar<std::int32_t>& trips, const View& x) {
    const std::function<void(int)> nest = [&](int depth) {
      x.store({0}, x.load({0}, {8}) + 1);
      if (depth == 0) return;
      for ([[maybe_unused]] const Index& i : range(0, trips)) nest(depth - 1);
    };
    nest(26);
    Tile chain = arange(8);
    for (int i = 0; i < 15'000; ++i) chain += 2;
    x.store({8}, chain);
  };
  const Tensor x = filled(i32, {16}, 0);
  run(kernel("deep", body).bind({}, 1, x));
  require_values(x, matrix_of(16, 1, [](int64_t i, int64_t) { return i < 8 ? 27 : 30'000 + i - 8; }));
}

TEST_CASE("replacing a vector of tiles inside a loop is refused") {
  const auto body = [] {
    std::vector<Tile> state = {Index(0)};
    for (const Index& i : range(0, 8)) state = std::vector<Tile>{state[0] + i};
  };
  CHECK_THROWS_WITH(kernel("replaced", body).bind({}),
                    Catch::Contains("a tile from before this loop was destroyed in it"));
}
