// The 4-bit types and e8m0.
#include <catch2/catch.hpp>
#include <cmath>
#include <limits>

#include "tests/support/device.h"
#include "tests/support/tile_case.h"

using namespace tilewright;
using namespace tilewright::testing;
using Catch::Contains;

namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// From the specifications, and not from `load_element`.
double value_of(DType dtype, int code) {
  if (dtype == u4) return code;
  if (dtype == i4) return code < 8 ? code : code - 16;
  if (dtype == e8m0) return code == 255 ? not_a_number : std::ldexp(1.0, code - 127);
  const int exponent = (code >> 1) & 3, fraction = code & 1;
  return (code < 8 ? 1 : -1) *
         (exponent == 0 ? fraction / 2.0 : std::ldexp(1 + (fraction / 2.0), exponent - 1));
}

std::vector<std::byte> bytes_of(const Tensor& tensor) {
  std::vector<std::byte> bytes(tensor.size_in_bytes());
  tensor.read(stream(), bytes);
  return bytes;
}

void check_cast(DType from, DType to, const Numbers& inputs, const Numbers& expected,
                CastOptions options = {}, Where where = Where::current()) {
  INFO("line " << where.line());
  const Shape shape = {std::ssize(inputs)};
  const auto body = [&](const View& x, const View& out) {
    out.store({0}, x.load({0}, shape).to(to, options));
  };
  const Tensor out = filled(to, shape, 3);
  run(kernel("cast", body).bind({}, tensor_of(from, shape, inputs), out));
  require_values(out, expected);
}

TEST_CASE("Every code of the 4-bit types and of e8m0 converts exactly, and back", "[dsl][memcheck]") {
  const DType dtype = GENERATE(u4, i4, e2m1, e8m0), wide = GENERATE(bf16, f16, f32);
  // Woven, a pair's codes lie 16 bits apart, which takes another path.
  const bool is_woven = GENERATE(false, true);
  CAPTURE(name_of(dtype), name_of(wide), is_woven);
  const int bits = size_in_bits(dtype), count = 2048 * 8 / bits, apart = 16 / bits;
  const auto byte_at = [](int i) { return ((i * 37) + (i / 256)) % 256; };
  const Tensor bytes = tensor_of(u8, {2048}, matrix_of(1, 2048, [&](auto, auto i) { return byte_at(i); }));
  const Tensor out = filled(wide, {count}, 99), back = filled(dtype, {count}, 1);
  const auto body = [&](const View& x, const View& widened, const View& narrowed) {
    const Tile codes = x.load({0}, {count});
    const Tile woven = codes.reshape({-1, 2, apart}).t().reshape({count});
    widened.store({0}, (is_woven ? woven : codes).to(widened.dtype()));
    narrowed.store({0}, codes.to(f32).to(x.dtype()));
  };
  run(kernel("widen", body).bind({}, bytes.bitcast(dtype), out, back));
  const Numbers expected = matrix_of(1, count, [&](auto, int i) {
    const int place = is_woven ? (i / (2 * apart) * 2 * apart) + (i % 2 * apart) + (i / 2 % apart) : i;
    return value_of(dtype, (byte_at(place * bits / 8) >> (place * bits % 8)) % (1 << bits));
  });
  const Numbers rounded = tensor_of(wide, {count}, expected).to_values(stream()),
                got = out.to_values(stream());
  for (int i = 0; i < count; ++i) {
    const bool agrees = std::isnan(rounded[i])
                            ? std::isnan(got[i])
                            : got[i] == rounded[i] && std::signbit(got[i]) == std::signbit(rounded[i]);
    if (!agrees) FAIL("element " << i << " is " << got[i] << ", not " << rounded[i]);
  }
  CHECK(bytes_of(back) == bytes_of(bytes));
}

TEST_CASE("Casts to the 4-bit types and e8m0 round and saturate, on the host too", "[dsl]") {
  const auto check = [](DType to, const Numbers& inputs, const Numbers& expected,
                        Where where = Where::current()) {
    check_cast(f32, to, inputs, expected, {}, where);
    require_values(tensor_of(to, {std::ssize(inputs)}, inputs), expected);
  };
  check(e2m1, {0.25, 0.26, 0.75, 1.25, 1.75, 2.5, 3.5, 5, 5.01, -100, infinity, not_a_number},
        {0, 0.5, 1, 1, 2, 2, 4, 4, 6, -6, 6, 0});
  check(e8m0, {0, 0x1p-127, 0x1.7p-127, 0x1.8p-127, 1.49, 1.5, -4, 0x1.Fp127, infinity, not_a_number},
        {0x1p-127, 0x1p-127, 0x1p-127, 0x1p-126, 1, 2, 4, 0x1p127, 0x1p127, not_a_number});
  check(u4, {-1, 2.9, 16, not_a_number}, {0, 2, 15, 0});
  check(i4, {-9, -2.9, 8, 7}, {-8, -2, 7, 7});
  check_cast(f32, e2m1, {0.4, 2.9, -5.9, 7}, {0, 2, -4, 6}, {.rounding = Rounding::toward_zero});
  check_cast(f32, e8m0, {0, 1.9, 2, 0.3}, {0x1p-127, 1, 2, 0.25}, {.rounding = Rounding::toward_zero});
  check_cast(i32, i4, {8, -9, 17, -1}, {-8, 7, 1, -1});
  check_cast(i32, i4, {8, -9, 17, -1}, {7, -8, 7, -1}, {.saturate = true});
  check_cast(i4, u4, {-8, 7, -1, 0}, {0, 7, 0, 0}, {.saturate = true});
  check_cast(e2m1, i4, {-6, 1.5, 0.5, 3}, {-6, 1, 0, 3});
}

TEST_CASE("A packed view is read and written in elements, with its edges", "[dsl][memcheck]") {
  const bool debug = GENERATE(false, true);
  const auto element = [](std::int64_t row, std::int64_t column) {
    return static_cast<double>((((row * 5) + column) % 16) - 8);
  };
  const auto filled_out = [&](std::int64_t row, std::int64_t column) {
    return row < 0 || row >= 9 || column < 0 || column >= 38 ? -3 : element(row, column);
  };
  const Tensor x = tensor_of(i4, {9, 38}, matrix_of(9, 38, element)), copy = filled(i4, {9, 42}, 5);
  const Tensor odd = filled(i32, {10, 43}, 99), singles = filled(i32, {4}, 99);
  const auto body = [](const View& from, const View& to, const View& shifted, const View& few) {
    for (const auto& [m, n] : tiles_of(from, {4, 16}))
      to.store({m, n}, (-1 - from.load({m, n}, {4, 16})).to(i4));
    shifted.store({0, 0}, from.load({-1, -3}, {10, 43}, -3).to(i32));
    few.store({0}, from.load({2, 35 - arange(3) * 5}, {3}) + 0);
    few.store({3}, from.load({1, from.extent(1) - 1}, {}).to(i32));
  };
  run(kernel("packed", body).bind({.grid = {1}, .debug = debug}, x, copy.slice(1, 2, 40), odd, singles));
  require_values(
      copy, matrix_of(9, 42, [&](auto i, auto j) { return j < 2 || j >= 40 ? 5 : -1 - element(i, j - 2); }));
  require_values(odd, matrix_of(10, 43, [&](auto i, auto j) { return filled_out(i - 1, j - 3); }));
  require_values(singles, {element(2, 35), element(2, 30), element(2, 25), element(1, 37)});
}

TEST_CASE("Packed weights in their natural order feed a dot", "[dsl][memcheck]") {
  const DType dtype = GENERATE(i4, e2m1);
  const Numbers x = small_integers(8 * 160, 1), w = small_integers(70 * 160, 2);
  const Tensor out = filled(f32, {8, 70}, 0);
  const auto body = [](const View& a, const View& b, const View& c) {
    for (const auto& [m, n] : tiles_of(c, {8, 64})) {
      Tile acc = zeros({8, 64}, f32);
      for (const Index& k : range(0, b.extent(1), 64))
        acc += dot(a.load({m, k}, {8, 64}), b.load({n, k}, {64, 64}).to(a.dtype()).t());
      c.store({m, n}, acc);
    }
  };
  run(kernel("natural", body).bind({}, tensor_of(bf16, {8, 160}, x), tensor_of(dtype, {70, 160}, w), out));
  require_values(out, matrix_of(8, 70, [&](auto m, auto n) {
                   double sum = 0;
                   for (int k = 0; k < 160; ++k) sum += x[(m * 160) + k] * w[(n * 160) + k];
                   return sum;
                 }));
}

TEST_CASE("What would split a byte is refused", "[dsl]") {
  const TensorView x = TensorView::placeholder(u4, {4, 8});
  CHECK_THROWS_WITH(TensorView::placeholder(u4, {4, 7}), Contains("two u4 share a byte"));
  CHECK_THROWS_WITH(x.t(), Contains("the last axis must be contiguous"));
  CHECK_THROWS_WITH(x.slice(1, 1, 3), Contains("1 and 3 must be even"));
  CHECK_THROWS_WITH(x.slice(1, 0, 6).bitcast(i32), Contains("not contiguous runs of whole i32"));
  CHECK(x.bitcast(i32).shape() == Shape{4, 1});
  const auto traced = [&](const std::function<void(const View&, const Tile&)>& body) {
    kernel("split", [&](const View& view, const Scalar<std::int32_t>& i) { body(view, i); }).bind({}, x, 2);
  };
  CHECK_THROWS_WITH(traced([](auto& view, auto& i) { view.load({0, i}, {2, 2}); }),
                    Contains("multiple_of(i, 2)"));
  CHECK_THROWS_WITH(traced([](auto& view, auto& i) { view.load({0, i * 4 / 4}, {2}); }),
                    Contains("known to be even"));
  CHECK_NOTHROW(traced([](auto& view, auto& i) { view.load({i, multiple_of(i, 6) + i * 8 / 4}, {2, 2}); }));
  CHECK_THROWS_WITH(traced([](auto& view, auto&) { view.store({0, 0}, zeros({3}, u4)); }),
                    Contains("must be even"));
  CHECK_THROWS_WITH(traced([](auto& view, auto&) { view.store({0, 0}, zeros({2}, u8)); }),
                    Contains("the view is u4"));
  CHECK_THROWS_WITH(traced([](auto& view, auto&) { view.pointer(); }), Contains("bitcast(u8)"));
  CHECK_THROWS_WITH(traced([](auto&, auto&) { full({2}, 16, u4); }), Contains("16 does not fit"));
}

}  // namespace
