#include "tilewright/dtype.h"

#include <catch2/catch.hpp>
#include <cmath>
#include <limits>

#include "tilewright/error.h"

namespace tilewright {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

std::uint64_t bits_of(DType dtype, double value) {
  std::uint64_t bits = 0;
  store_element(dtype, &bits, value);
  return bits;
}

double value_of(DType dtype, std::uint64_t bits) { return load_element(dtype, &bits); }

struct Format {
  DType dtype;
  int mantissa_bits;
  int bias;
  unsigned largest;
};

Format each_small_float() {
  return GENERATE(Format{e4m3fn, 3, 7, 0x7E}, Format{e5m2, 2, 15, 0x7B}, Format{e4m3fnuz, 3, 8, 0x7F},
                  Format{e5m2fnuz, 2, 16, 0x7F}, Format{f16, 10, 15, 0x7BFF}, Format{bf16, 7, 127, 0x7F7F});
}

unsigned sign_bit(DType dtype) { return 1U << (8 * size_in_bytes(dtype) - 1); }

TEST_CASE("every code of a small float has its textbook value and survives a round trip", "[dtype]") {
  const auto [dtype, mantissa_bits, bias, largest] = each_small_float();
  for (unsigned code = 0; code <= largest; ++code) {
    const int exponent = static_cast<int>(code >> mantissa_bits);
    const double fraction = std::ldexp(code % (1U << mantissa_bits), -mantissa_bits);
    const double value =
        exponent == 0 ? std::ldexp(fraction, 1 - bias) : std::ldexp(1 + fraction, exponent - bias);
    CAPTURE(name_of(dtype), code);
    REQUIRE(value_of(dtype, code) == value);
    REQUIRE(bits_of(dtype, value) == code);
    if (code == 0 && (dtype == e4m3fnuz || dtype == e5m2fnuz)) {
      REQUIRE(std::isnan(value_of(dtype, 0x80)));
      REQUIRE(bits_of(dtype, -0.0) == 0);
      REQUIRE(bits_of(dtype, -1e-9) == 0);
      continue;
    }
    REQUIRE(value_of(dtype, code | sign_bit(dtype)) == -value);
    REQUIRE(bits_of(dtype, -value) == (code | sign_bit(dtype)));
  }
  for (unsigned code = largest + 1; code < sign_bit(dtype); ++code) {
    const bool is_infinity = dtype != e4m3fn && code == largest + 1;
    CAPTURE(name_of(dtype), code);
    REQUIRE((is_infinity ? value_of(dtype, code) == infinity : std::isnan(value_of(dtype, code))));
  }
}

TEST_CASE("small floats round once to the nearest even code", "[dtype]") {
  const Format format = each_small_float();
  for (unsigned code = 0; code < format.largest; ++code) {
    const double middle = (value_of(format.dtype, code) + value_of(format.dtype, code + 1)) / 2;
    CAPTURE(name_of(format.dtype), code);
    REQUIRE(bits_of(format.dtype, std::nextafter(middle, 0)) == code);
    REQUIRE(bits_of(format.dtype, middle) == code + (code % 2));
    REQUIRE(bits_of(format.dtype, std::nextafter(middle, infinity)) == code + 1);
  }
  CHECK(bits_of(format.dtype, 1e-300) == 0);
  CHECK(bits_of(format.dtype, std::numeric_limits<double>::denorm_min()) == 0);
  CHECK(std::isnan(value_of(format.dtype, bits_of(format.dtype, not_a_number))));
}

TEST_CASE("FP8 saturates and wider floats overflow to infinity", "[dtype]") {
  CHECK(value_of(e4m3fn, bits_of(e4m3fn, 470)) == 448);
  CHECK(value_of(e4m3fn, bits_of(e4m3fn, -infinity)) == -448);
  CHECK(value_of(e5m2, bits_of(e5m2, infinity)) == 57344);
  CHECK(value_of(e4m3fnuz, bits_of(e4m3fnuz, 250)) == 240);
  CHECK(value_of(e5m2fnuz, bits_of(e5m2fnuz, -infinity)) == -57344);
  CHECK(value_of(f16, bits_of(f16, 65519)) == 65504);
  CHECK(value_of(f16, bits_of(f16, 65520)) == infinity);
  CHECK(value_of(bf16, bits_of(bf16, -1e300)) == -infinity);
  CHECK(bits_of(f32, 1.5) == 0x3FC00000);
}

TEST_CASE("integers truncate toward zero and saturate", "[dtype]") {
  for (int value = -128; value <= 127; ++value) {
    REQUIRE(value_of(i8, bits_of(i8, value + std::copysign(0.9, value))) == value);
  }
  CHECK(bits_of(i8, 300) == 0x7F);
  CHECK(bits_of(i8, -300) == 0x80);
  CHECK(bits_of(i32, 3e9) == 0x7FFFFFFF);
  CHECK(bits_of(i32, not_a_number) == 0);
  CHECK(bits_of(i64, 0x1p63) == 0x7FFFFFFFFFFFFFFF);
  CHECK(value_of(i64, bits_of(i64, -infinity)) == -0x1p63);
  CHECK(bits_of(boolean, -0.25) == 1);
  CHECK(value_of(boolean, 2) == 1);
}

TEST_CASE("type names parse in our spelling and PyTorch's", "[dtype]") {
  for (const DType dtype : {boolean, i8, i32, i64, e4m3fn, e5m2, f16, bf16, f32, e4m3fnuz, e5m2fnuz}) {
    CHECK(parse_dtype(name_of(dtype)) == dtype);
  }
  CHECK(parse_dtype("half") == f16);
  CHECK(parse_dtype("torch.bfloat16") == bf16);
  CHECK(parse_dtype("float8_e4m3fn") == e4m3fn);
  CHECK_THROWS_AS(parse_dtype(""), InputError);
  CHECK_THROWS_WITH(parse_dtype("f64"), Catch::Contains("'f64'") && Catch::Contains("bf16"));
}

}  // namespace
}  // namespace tilewright
