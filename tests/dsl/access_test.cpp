#include <catch2/catch.hpp>
#include <cmath>

#include "tests/support/device.h"
#include "tests/support/tile_case.h"

using namespace tilewright;
using namespace tilewright::testing;
using std::int64_t;

TEST_CASE("loads fill and stores drop whatever lies outside a view", "[memcheck]") {
  const DType dtype = GENERATE(i8, bf16, i64);
  const auto [first_column, pitch, shift] =
      GENERATE(table<int, int, int>({{0, 96, 16}, {0, 96, 3}, {4, 100, 0}, {1, 97, 16}}));
  const bool transposed = first_column == 4;
  CAPTURE(name_of(dtype), first_column, pitch, shift);
  const auto body = [&](const View& x, const View& out) {
    for (const auto& [m, n] : tiles_of(out, {12, 32}))
      out.store({m, n}, x.load({m - 2, n - shift}, {12, 32}, 9));
  };
  const Numbers values = small_integers(30 * pitch, 1);
  const Tensor x = tensor_of(dtype, {30, pitch}, values);
  const TensorView source = x.slice(1, first_column, first_column + 45);
  const Tensor out = filled(dtype, {50, pitch}, 7);
  run(kernel("edges", body).bind({}, transposed ? source.t() : source, out.slice(1, 0, 75)));
  require_values(out, matrix_of(50, pitch, [&](int64_t i, int64_t j) {
                   if (j >= 75) return 7.0;
                   const int64_t row = transposed ? j - shift : i - 2;
                   const int64_t column = transposed ? i - 2 : j - shift;
                   return row >= 0 && row < 30 && column >= 0 && column < 45
                              ? values[row * pitch + first_column + column]
                              : 9;
                 }));
}

TEST_CASE("a tile of positions gathers and scatters", "[memcheck]") {
  const auto body = [](const View& x, const View& from, const View& to, const View& out) {
    const Tile rows = x.load({1, from.load({0}, {5}), 0}, {5, 40});
    out.store({to.load({0}, {5}), 39 - arange(40)}, rows);
  };
  const Numbers values = small_integers(2 * 6 * 40, 1);
  const Tensor out = filled(f16, {5, 40}, 7);
  run(kernel("gather", body)
          .bind({}, tensor_of(f16, {2, 6, 40}, values), tensor_of(i32, {5}, {5, -1, 2, 2, 0}),
                tensor_of(i64, {5}, {0, 1, 4, 2, 0x1p32}), out));
  const std::vector<int> source_of = {5, -1, 2, -2, 2};
  require_values(out, matrix_of(5, 40, [&](int64_t i, int64_t j) {
                   if (source_of[i] < 0) return source_of[i] == -1 ? 0.0 : 7.0;
                   return values[(6 + source_of[i]) * 40 + 39 - j];
                 }));
}

TEST_CASE("bool tiles go to and from memory") {
  const auto body = [](const View& x, const View& out) { out.store({0, 0}, !x.load({0, 0}, {2, 3}).t()); };
  const Tensor out = filled(boolean, {3, 2}, 0);
  run(kernel("negate", body).bind({}, tensor_of(boolean, {2, 3}, {1, 0, 0, 1, 1, 0}), out));
  require_values(out, {0, 0, 1, 0, 1, 1});
}

TEST_CASE("only a tensor of about 2^31 elements or more gets 64-bit arithmetic") {
  const auto copy = kernel("copy", [](const View& x, const View& out) {
    for (const auto& [m, n] : tiles_of(x, {1, 1024})) out.store({m, n}, x.load({m, n}, {1, 1024}));
  });
  const auto is_wide = [&](const Shape& shape) {
    const TensorView x = TensorView::placeholder(i8, shape);
    return copy.bind({}, x, x).compile("sm_90a", Stage::tile).output.find(": [i32, i32] [i32, i32]") ==
           std::string::npos;
  };
  CHECK_FALSE(is_wide({(1 << 15) - 32, 1 << 16}));
  CHECK(is_wide({1 << 15, 1 << 16}));  // Its number of elements does not fit an i32.
  CHECK(is_wide({(1 << 15) + 1, 1 << 16}));
  CHECK(is_wide({1, 1 << 30}));
}

TEST_CASE("one axis may be longer than 2^31") {
  constexpr int64_t length = (int64_t{1} << 31) + 100'000;
  // Only the ends are touched, so on the CPU the rest never takes up memory.
  const auto body = [](const View& x) {
    for (const Index& i : range(x.extent(0) - 3000, x.extent(0), 1024))
      x.store({i}, ((i + arange(1024)) % 101).to(i8));
  };
  const Tensor x(device(), i8, {length});
  run(kernel("long_axis", body).bind({}, x));
  std::vector<std::int8_t> tail(3000);
  x.read(stream(), std::as_writable_bytes(std::span(tail)), length - 3000);
  for (int i = 0; i < 3000; ++i) REQUIRE(tail[i] == (length - 3000 + i) % 101);
}
