// Mistakes that would give a wrong result in silence are right, or refused.
#include <catch2/catch.hpp>

#include "tests/support/tile_case.h"

using namespace tilewright;
using namespace tilewright::testing;
using Catch::Contains;

namespace {

double result_of(const std::function<Tile()>& compute) {
  const Tensor out = filled(i64, {1}, 0);
  run(kernel("slip", [&](const View& to) { to.store({0}, compute().to(i64)); }).bind({}, out));
  return out.to_values(stream())[0];
}

Tile number(int value) { return full({}, value, i32); }

void three_times(const std::function<void()>& body) {
  for ([[maybe_unused]] const Index& i : range(0, 3)) body();
}

void three_times_by_while(const std::function<void()>& body) {
  Tile i = number(0);
  while_loop([&] { return i < 3; },
             [&] {
               body();
               i += 1;
             });
}

void never(const std::function<void()>& body) { when(number(0) > 0, body); }

}  // namespace

TEST_CASE("a body that changes a C++ variable is refused") {
  const auto construct = GENERATE(&three_times, &three_times_by_while, &never);
  const auto is_refused = Contains("does something else when");
  CHECK_THROWS_WITH(result_of([&] {
                      std::vector<Tile> now = {number(0)}, next = {now[0]};
                      construct([&] {
                        next[0] = now[0] + 1;
                        std::swap(now, next);
                      });
                      return now[0];
                    }),
                    is_refused);
  CHECK_THROWS_WITH(result_of([&] {
                      Tile last = number(0);
                      int counter = 0;
                      construct([&] { last = number(++counter); });
                      return last;
                    }),
                    is_refused);
  CHECK_THROWS_WITH(result_of([&] {
                      int counter = 0;
                      construct([&] { ++counter; });
                      return number(counter);
                    }),
                    is_refused);
  CHECK_THROWS_WITH(
      result_of([&] {
        Tile total = number(0);
        bool is_first = true;
        three_times([&] { construct([&] { total += std::exchange(is_first, false) ? 10 : 1; }); });
        return total;
      }),
      is_refused);
}

TEST_CASE("swapping views, or counting tiles, on the host is refused") {
  const auto ping_pong = kernel("ping_pong", [](const View& a, const View& b) {
    const View *from = &a, *to = &b;
    three_times([&] {
      to->store({0}, from->load({0}, {4}) + 1);
      std::swap(from, to);
    });
  });
  const TensorView x = TensorView::placeholder(i32, {4});
  CHECK_THROWS_WITH(ping_pong.bind({}, x, x), Contains("slips_test.cpp") && Contains("range: the body"));
  const auto count = kernel("count", [](const View& out) {
    int tile = 0;
    for (const auto& [i] : tiles_of(out, {1})) out.store({i}, number(tile++));
  });
  CHECK_THROWS_WITH(count.bind({}, x), Contains("tiles_of: the body"));
  const auto offset = kernel("offset", [](const View& out) {
    int done = 0;
    for ([[maybe_unused]] const auto& tile : tiles_of({2}, {2})) done += 2;
    out.store({done}, number(1));
  });
  CHECK_THROWS_WITH(offset.bind({}, x), Contains("when its function runs again"));
  const auto seldom = kernel("seldom", [](const View& out) {
    int trips = 0;
    for (const Index& i : range(0, 100)) out.store({i}, number(trips++ / 16));
  });
  CHECK_THROWS_WITH(seldom.bind({}, x), Contains("range: the body"));
}

TEST_CASE("a body may swap tiles, and fill C++ containers anew") {
  CHECK(result_of([] {
          Tile now = number(0), next = now;
          std::vector<Tile> parts;
          three_times([&] {
            parts.resize(2);
            parts[0] = parts[1] = now;
            next = parts[0] + 1;
            std::swap(now, next);
          });
          return now;
        }) == 3);
}

TEST_CASE("deeply nested bodies are not traced an exponential number of times") {
  int runs = 0;
  const std::function<void(int)> nest = [&](int depth) {
    if (depth == 0) {
      ++runs;
    } else {
      three_times([&] { nest(depth - 1); });
    }
  };
  kernel("nest", [&] { nest(30); }).bind({});
  CHECK(runs < 20 * 30);
}

TEST_CASE("a range counts up or down, and with a step of 0 not at all") {
  using Int = Scalar<std::int32_t>;
  const auto add_up =
      kernel("add_up", [](int unroll, const Int& start, const Int& stop, const Int& step, const View& out) {
        Tile total = zeros({}, i64);
        for (const Index& i : range(start, stop, step).unroll(unroll)) total += i;
        out.store({0}, total);
      });
  const auto [start, stop, step, total] =
      GENERATE(table<int, int, int, double>({{4, -1, -1, 10},
                                             {9, 0, -4, 15},
                                             {0, 5, -1, 0},
                                             {5, 0, 1, 0},
                                             {1, 5, 0, 0},
                                             {5, 1, 0, 0},
                                             {1, 8, 3, 12},
                                             {-2'000'000'000, 2'100'000'000, 2'000'000'001, 3},
                                             {2, INT32_MIN, INT32_MIN, 4.0 + INT32_MIN}}));
  CAPTURE(start, stop, step);
  const Tensor out = filled(i64, {1}, -1);
  for (const int unroll : {1, 2}) {
    add_up(stream(), {}, unroll, start, stop, step, out);
    require_values(out, {total});
  }
}

TEST_CASE("a constant step may be negative, and a constant stop the largest i32") {
  const auto sum_over = [](int start, int stop, int step) {
    return result_of([&] {
      Tile total = zeros({}, i64);
      for (const Index& i : range(start, stop, step)) total += i;
      return total;
    });
  };
  CHECK(sum_over(4, -1, -1) == 10);
  CHECK(sum_over(1, INT32_MAX, 2'000'000'000) == 2'000'000'002);
}

TEST_CASE("a grid that would leave work undone, or repeat it, is refused") {
  const Tensor x = filled(i32, {2, 3}, 0);
  const auto by_id =
      kernel("by_id", [](const View& out) { out.store({program_id(0), program_id(1)}, number(1)); });
  CHECK_THROWS_WITH(by_id(stream(), {}, x), Contains("uses program_id, but has no grid"));
  CHECK_THROWS_WITH(by_id(stream(), {.grid = {6}}, x),
                    Contains("program_id(1), but the grid has no such axis"));
  by_id(stream(), {.grid = {2, 3}}, x);

  const auto by_tiles = kernel("by_tiles", [](bool uses_columns, const View& out) {
    const Index column = uses_columns ? program_id(1) : Index(0);
    for (const auto& [row] : tiles_of({out.extent(0)}, {1}))
      out.atomic(Atomic::add, {row, column}, number(1));
  });
  CHECK_THROWS_WITH(by_tiles(stream(), {.grid = {2, 3}}, false, x),
                    Contains("3 programs would do the same work"));
  by_tiles(stream(), {.grid = {2, 3}}, true, x);

  const auto in_place =
      kernel("in_place", [](const View& out) { out.store({0, 0}, out.load({0, 0}, {2, 3}) + 1); });
  CHECK_THROWS_WITH(in_place(stream(), {.grid = {4}}, x), Contains("never uses program_id(0)"));
  in_place(stream(), {}, x);
  require_values(x, Numbers(6, 3));

  const auto add =
      kernel("add", [](const View& out) { out.atomic(Atomic::add, {program_id(0), 0}, number(1)); });
  CHECK_THROWS_WITH(add(stream(), {.grid = {2, 3}}, x), Contains("never uses program_id(1)"));
  const auto count = kernel("count", [](const View& out) {
    for (const auto& [row, column] : tiles_of(out, {1, 1})) out.store({row, column}, number(0));
    out.store({0, 0}, out.load({0, 0}, {}) + 1);
  });
  CHECK_THROWS_WITH(count(stream(), {}, x), Contains("every program would update"));
}

TEST_CASE("an output that overlaps itself is refused, unless atomics write it") {
  const Tensor memory = filled(i32, {6}, 0);
  const auto as = [&](const Shape& strides) {
    return TensorView(memory.device(), memory.data(), i32, {2, 3}, strides);
  };
  const auto fill = kernel("fill", [](const View& out) { out.store({0, 0}, full({2, 3}, 1, i32)); });
  CHECK_THROWS_WITH(fill(stream(), {}, as({0, 1})), Contains("strides 0, 1 its elements overlap"));
  CHECK_THROWS_WITH(fill(stream(), {}, as({2, 1})), Contains("its elements overlap"));
  fill(stream(), {}, as({1, 2}));
  kernel("add", [](const View& out) { out.atomic(Atomic::add, {0, 0}, full({2, 3}, 1, i32)); })(stream(), {},
                                                                                                as({0, 1}));
  require_values(memory, {3, 3, 3, 1, 1, 1});
}
