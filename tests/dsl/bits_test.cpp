#include <bit>
#include <catch2/catch.hpp>
#include <cmath>
#include <limits>

#include "tests/support/device.h"
#include "tests/support/tile_case.h"

using namespace tilewright;
using namespace tilewright::testing;
using std::int64_t;

namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

void check_map(DType from, DType to, const std::function<Tile(const Tile&)>& function, const Numbers& inputs,
               const Numbers& expected, double tolerance = 0, Where where = Where::current()) {
  INFO("line " << where.line());
  const Shape shape = {std::ssize(inputs)};
  const auto body = [&](const View& x, const View& out) { out.store({0}, function(x.load({0}, shape))); };
  const Tensor out = filled(to, shape, 99);
  run(kernel("map", body).bind({}, tensor_of(from, shape, inputs), out));
  require_values(out, expected, tolerance);
}

void check_cast(DType from, DType to, CastOptions options, const Numbers& inputs, const Numbers& expected,
                Where where = Where::current()) {
  check_map(from, to, [&](const Tile& x) { return x.to(to, options); }, inputs, expected, 0, where);
}

template <typename Integer>
void check_bit_operations(DType dtype) {
  CAPTURE(name_of(dtype));
  const auto body = [](const View& x, const View& y, const View& out) {
    const Tile a = x.load({0}, {200}), b = y.load({0}, {200});
    int row = 0;
    for (const Tile& result : {a & b, a | b, a ^ b, ~a, a << b, a >> b, shift_right_logical(a, b)}) {
      out.store({row++, 0}, result);
    }
  };
  const Numbers x = small_integers(200, 1, 127), y = small_integers(200, 2, 127);
  const Tensor out = filled(dtype, {7, 200}, 0);
  run(kernel("bits", body).bind({}, tensor_of(dtype, {200}, x), tensor_of(dtype, {200}, y), out));
  // Read as integers, since a double cannot hold every i64.
  std::vector<Integer> actual(7 * 200);
  out.read(stream(), std::as_writable_bytes(std::span(actual)));
  for (int i = 0; i < 200; ++i) {
    const auto a = static_cast<Integer>(x[i]), b = static_cast<Integer>(y[i]);
    const int count = b & (8 * sizeof(Integer) - 1);
    const auto logical = static_cast<Integer>(static_cast<std::make_unsigned_t<Integer>>(a) >> count);
    const std::array<int64_t, 7> expected = {a & b, a | b, a ^ b, ~a, a << count, a >> count, logical};
    for (int row = 0; row < 7; ++row) {
      if (actual[row * 200 + i] != static_cast<Integer>(expected[row])) {
        FAIL("operation " << row << " of " << x[i] << " and " << y[i] << " gives " << +actual[row * 200 + i]);
      }
    }
  }
}

}  // namespace

TEST_CASE("bit operations are C++'s, and a shift takes its count modulo the width") {
  check_bit_operations<std::int8_t>(i8);
  check_bit_operations<std::int32_t>(i32);
  check_bit_operations<int64_t>(i64);
  check_map(i32, boolean, [](const Tile& x) { return ((x > 0) ^ (x > 2)) | (~(x > -2) & (x > -4)); },
            {-4, -2, 0, 1, 3}, {0, 1, 0, 1, 0});
}

TEST_CASE("bitcast keeps the bits") {
  const auto to = [](DType dtype) { return [=](const Tile& x) { return x.bitcast(dtype); }; };
  check_map(f32, i32, to(i32), {1, -0.0, infinity}, {0x3F800000, -0x1p31, 0x7F800000});
  check_map(i32, f32, to(f32), {0x40490000, 1}, {3.140625, 0x1p-149});
  check_map(i8, e4m3fn, to(e4m3fn), {0x38, 0x7E, 0x7F, -0x48}, {1, 448, not_a_number, -1});
  check_map(e4m3fn, e5m2, to(e5m2), {1, 2}, {0.5, 2});
  check_map(f16, bf16, to(bf16), {2, 1}, {2, 0x1p-7});
}

TEST_CASE("a cast to an integer rounds and saturates as it is told") {
  const Numbers inputs = {0.5,           1.5,        2.5,  -0.5,      -2.5,        -2.75,
                          0x1.FFFFFEp-2, 0x1p23 + 1, 1e20, -infinity, not_a_number};
  const auto ending = [](Numbers start) {
    start.insert(start.end(), {0, 0x1p23 + 1, 0x1p31 - 1, -0x1p31, 0});
    return start;
  };
  check_cast(f32, i32, {Rounding::nearest_even}, inputs, ending({0, 2, 2, 0, -2, -3}));
  check_cast(f32, i32, {Rounding::nearest_away}, inputs, ending({1, 2, 3, -1, -3, -3}));
  check_cast(f32, i32, {Rounding::toward_zero}, inputs, ending({0, 1, 2, 0, -2, -2}));
  check_cast(f16, i8, {Rounding::nearest_even}, {126.5, 127.5, -300}, {126, 127, -128});
  check_cast(i32, i8, {.saturate = true}, {200, -200, 5}, {127, -128, 5});
  check_cast(i32, i8, {}, {200, -200, 5}, {-56, 56, 5});
  check_cast(i64, i32, {.saturate = true}, {0x1p40, -0x1p40, -5}, {0x1p31 - 1, -0x1p31, -5});
}

TEST_CASE("a cast to a float rounds and saturates as it is told") {
  const CastOptions toward_zero{Rounding::toward_zero};
  check_cast(f32, f16, toward_zero, {2051, -2051, 1e6, infinity, 0x1.Fp-23, -0x1.8p-25, not_a_number},
             {2050, -2050, 65504, infinity, 0x3p-24, 0, not_a_number});
  check_cast(f32, bf16, toward_zero, {259, -259, 0x1.FFFFFEp127, not_a_number},
             {258, -258, 0x1.FEp127, not_a_number});
  check_cast(f32, e4m3fn, toward_zero, {19, -19, 447, 1000, 0x1.8p-10}, {18, -18, 416, 448, 0});
  check_cast(f32, e5m2, toward_zero, {15, -15, 12}, {14, -14, 12});
  check_cast(f32, e4m3fnuz, toward_zero, {-239, -0x1.Cp-11, 1000}, {-224, 0, 240});
  check_cast(f32, f16, {.saturate = true}, {1e6, -infinity, 2051, not_a_number},
             {65504, -65504, 2052, not_a_number});
  check_cast(f32, bf16, {.saturate = true}, {0x1.FFFFFEp127, 259}, {0x1.FEp127, 260});
  check_cast(f32, f16, {}, {1e6}, {infinity});
}

TEST_CASE("sin and cos are accurate over many periods") {
  Numbers inputs = {0, 1e-20, 3.14159274, 1.57079637, 1000, -31415.9, infinity, not_a_number};
  for (int i = -300; i <= 300; ++i) inputs.push_back(i * 0.173);
  Numbers sines, cosines;
  for (const double input : inputs) {
    const double held = static_cast<float>(input);
    sines.push_back(std::sin(held));
    cosines.push_back(std::cos(held));
  }
  check_map(f32, f32, [](const Tile& x) { return sin(x); }, inputs, sines, 3e-7);
  check_map(f32, f32, [](const Tile& x) { return cos(x); }, inputs, cosines, 3e-7);
}

TEST_CASE("tf32 drops the low 13 bits of each operand, and an exact dot drops none") {
  const auto body = [](const View& a, const View& out) {
    const Tile left = a.load({0, 0}, {64, 16});
    const Tile identity = (arange(16).unsqueeze(1) == arange(16)).to(f32);
    out.store({0, 0, 0}, dot(left, identity, Precision::tf32));
    out.store({1, 0, 0}, dot(identity, left.t(), Precision::tf32).t());
    out.store({2, 0, 0}, dot(left, identity));
  };
  const Numbers values = small_integers(64 * 16, 1, 1 << 20);
  const Tensor out = filled(f32, {3, 64, 16}, 0);
  run(kernel("tf32", body).bind({}, tensor_of(f32, {64, 16}, values), out));
  require_values(out, matrix_of(3, 64 * 16, [&](int64_t kind, int64_t i) {
                   const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(values[i]));
                   return std::bit_cast<float>(kind == 2 ? bits : bits & ~0x1FFFU);
                 }));
}
