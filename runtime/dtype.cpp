#include "tilewright/dtype.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "tilewright/error.h"

namespace tilewright {
namespace {

template <typename T>
T read_as(const void* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

template <typename T>
void write_as(void* address, T value) {
  std::memcpy(address, &value, sizeof value);
}

double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52);
}

/// A float of 8 or 16 bits. The codes here have no sign bit.
template <typename Bits>
struct SmallFloat {
  int mantissa_bits;
  int bias;
  unsigned largest;            ///< The largest finite value.
  bool has_infinity = false;   ///< If so it follows `largest`. All higher codes are NaN.
  bool unsigned_zero = false;  ///< If so the sign bit alone is NaN.

  static constexpr int bytes = sizeof(Bits);
  static constexpr bool saturates = bytes == 1;
  static constexpr unsigned sign_bit = 1U << (8 * sizeof(Bits) - 1);

  double decode(const void* address) const {
    const unsigned bits = read_as<Bits>(address);
    const unsigned code = bits & ~sign_bit;
    double magnitude = std::numeric_limits<double>::quiet_NaN();
    if (unsigned_zero && bits == sign_bit) return magnitude;
    if (code <= largest) {
      // Subnormals have the spacing of the first binade, and no implicit one.
      const unsigned binade = std::max(code >> mantissa_bits, 1U);
      const unsigned significand = code - ((binade - 1) << mantissa_bits);
      magnitude = significand * power_of_two(static_cast<int>(binade) - bias - mantissa_bits);
    } else if (has_infinity && code == largest + 1) {
      magnitude = std::numeric_limits<double>::infinity();
    }
    return (bits & sign_bit) != 0 ? -magnitude : magnitude;
  }

  void encode(void* address, double value) const {
    if (std::isnan(value))
      return write_as(address, static_cast<Bits>(unsigned_zero ? sign_bit : sign_bit - 1));
    const auto bits = std::bit_cast<std::uint64_t>(std::abs(value));
    const int exponent = static_cast<int>(bits >> 52) - 1023;
    const int binade = std::max(exponent + bias, 1);
    const int dropped = std::min(52 - mantissa_bits + (binade - bias - exponent), 63);
    constexpr std::uint64_t implicit_one = std::uint64_t{1} << 52;
    const std::uint64_t significand = (bits % implicit_one) + implicit_one;
    // Ties go to even, and a carry runs on into the exponent.
    const std::uint64_t half = std::uint64_t{1} << (dropped - 1);
    const std::uint64_t rounded = (significand + half - 1 + ((significand >> dropped) & 1)) >> dropped;
    const std::uint64_t code = std::min<std::uint64_t>(
        (static_cast<std::uint64_t>(binade - 1) << mantissa_bits) + rounded, largest + (saturates ? 0 : 1));
    const bool negative = std::signbit(value) && (code != 0 || !unsigned_zero);
    write_as(address, static_cast<Bits>(code | (negative ? sign_bit : 0)));
  }
};

constexpr SmallFloat<std::uint8_t> e4m3fn_format{.mantissa_bits = 3, .bias = 7, .largest = 0x7E};
constexpr SmallFloat<std::uint8_t> e5m2_format{
    .mantissa_bits = 2, .bias = 15, .largest = 0x7B, .has_infinity = true};
constexpr SmallFloat<std::uint8_t> e4m3fnuz_format{
    .mantissa_bits = 3, .bias = 8, .largest = 0x7F, .unsigned_zero = true};
constexpr SmallFloat<std::uint8_t> e5m2fnuz_format{
    .mantissa_bits = 2, .bias = 16, .largest = 0x7F, .unsigned_zero = true};
constexpr SmallFloat<std::uint16_t> f16_format{
    .mantissa_bits = 10, .bias = 15, .largest = 0x7BFF, .has_infinity = true};
constexpr SmallFloat<std::uint16_t> bf16_format{
    .mantissa_bits = 7, .bias = 127, .largest = 0x7F7F, .has_infinity = true};

template <typename Integer>
Integer saturate(double value) {
  using Limits = std::numeric_limits<Integer>;
  if (std::isnan(value)) return 0;
  if (value <= static_cast<double>(Limits::min())) return Limits::min();
  if (value >= static_cast<double>(Limits::max())) return Limits::max();
  return static_cast<Integer>(value);
}

/// By code, less the sign.
constexpr std::array e2m1_magnitudes = {0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0};

double decode_e2m1(int code) { return e2m1_magnitudes.at(code & 7) * (code < 8 ? 1 : -1); }

int encode_e2m1(double value) {
  if (std::isnan(value)) return 0;
  int code = 0;
  for (; code < 7; ++code) {
    const double middle = (e2m1_magnitudes.at(code) + e2m1_magnitudes.at(code + 1)) / 2;
    if (std::abs(value) < middle || (std::abs(value) == middle && code % 2 == 0)) break;
  }
  return code | (std::signbit(value) ? 8 : 0);
}

double decode_e8m0(int code) {
  return code == 255 ? std::numeric_limits<double>::quiet_NaN() : power_of_two(code - 127);
}

/// It has no sign and no zero. Ties go up.
int encode_e8m0(double value) {
  if (std::isnan(value)) return 255;
  const double magnitude = std::clamp(std::abs(value), 0x1p-127, 0x1p127);
  const int exponent = std::ilogb(magnitude);
  return exponent + 127 + (magnitude >= 1.5 * power_of_two(exponent) ? 1 : 0);
}

template <int least>
double decode_nibble(int code) {
  return code > least + 15 ? code - 16 : code;
}

template <int least>
int encode_nibble(double value) {
  return std::clamp<int>(saturate<std::int8_t>(value), least, least + 15) & 15;
}

struct Description {
  std::string_view name;
  std::array<std::string_view, 3> aliases;
  int bits;
  double (*load)(const void* address);
  void (*store)(void* address, double value);
};

template <typename T, T (*convert)(double) = saturate<T>>
constexpr Description native(std::string_view name, std::array<std::string_view, 3> aliases) {
  return {name, aliases, 8 * sizeof(T),
          [](const void* address) { return static_cast<double>(read_as<T>(address)); },
          [](void* address, double value) { write_as(address, convert(value)); }};
}

template <const auto& format>
constexpr Description small_float(std::string_view name, std::array<std::string_view, 3> aliases) {
  return {name, aliases, 8 * format.bytes, [](const void* address) { return format.decode(address); },
          [](void* address, double value) { format.encode(address, value); }};
}

template <int bits, double (*decode)(int), int (*encode)(double)>
constexpr Description coded(std::string_view name, std::array<std::string_view, 3> aliases) {
  return {name, aliases, bits,
          [](const void* address) { return decode(read_as<std::uint8_t>(address) % (1 << bits)); },
          [](void* address, double value) { write_as(address, static_cast<std::uint8_t>(encode(value))); }};
}

float to_f32(double value) { return static_cast<float>(value); }

// In the order of `DType`.
constexpr std::array descriptions = {
    Description{"bool",
                {"boolean"},
                8,
                [](const void* address) { return read_as<char>(address) != 0 ? 1.0 : 0.0; },
                [](void* address, double value) { write_as(address, value != 0); }},
    native<std::int8_t>("i8", {"int8"}),
    native<std::int32_t>("i32", {"int32", "int"}),
    native<std::int64_t>("i64", {"int64", "long"}),
    small_float<e4m3fn_format>("e4m3fn", {"float8_e4m3fn"}),
    small_float<e5m2_format>("e5m2", {"float8_e5m2"}),
    small_float<f16_format>("f16", {"float16", "half", "fp16"}),
    small_float<bf16_format>("bf16", {"bfloat16"}),
    native<float, to_f32>("f32", {"float32", "float", "fp32"}),
    small_float<e4m3fnuz_format>("e4m3fnuz", {"float8_e4m3fnuz"}),
    small_float<e5m2fnuz_format>("e5m2fnuz", {"float8_e5m2fnuz"}),
    native<std::int16_t>("i16", {"int16", "short"}),
    native<std::uint8_t>("u8", {"uint8"}),
    native<std::uint16_t>("u16", {"uint16"}),
    native<std::uint32_t>("u32", {"uint32"}),
    native<std::uint64_t>("u64", {"uint64"}),
    coded<4, decode_nibble<0>, encode_nibble<0>>("u4", {"uint4"}),
    coded<4, decode_nibble<-8>, encode_nibble<-8>>("i4", {"int4"}),
    coded<4, decode_e2m1, encode_e2m1>("e2m1", {"float4_e2m1fn"}),
    coded<8, decode_e8m0, encode_e8m0>("e8m0", {"float8_e8m0fnu"}),
};

[[noreturn]] void throw_invalid(DType dtype) {
  throw InputError(fmt::format("{} is not a value of DType", static_cast<int>(dtype)));
}

const Description& describe(DType dtype) {
  const auto index = static_cast<std::size_t>(dtype);
  if (index >= descriptions.size()) throw_invalid(dtype);
  return descriptions[index];
}

}  // namespace

int size_in_bits(DType dtype) { return describe(dtype).bits; }

int size_in_bytes(DType dtype) { return (describe(dtype).bits + 7) / 8; }

bool is_floating(DType dtype) { return (dtype >= e4m3fn && dtype <= e5m2fnuz) || dtype >= e2m1; }

bool is_unsigned(DType dtype) { return dtype >= u8 && dtype <= u4; }

std::string_view name_of(DType dtype) { return describe(dtype).name; }

DType parse_dtype(std::string_view name) {
  constexpr std::string_view prefix = "torch.";
  const std::string_view bare = name.starts_with(prefix) ? name.substr(prefix.size()) : name;
  std::string known;
  for (std::size_t index = 0; index < descriptions.size(); ++index) {
    const Description& type = descriptions[index];
    if (bare == type.name || (!bare.empty() && std::ranges::count(type.aliases, bare) > 0)) {
      return static_cast<DType>(index);
    }
    known += fmt::format("{}{}", index == 0 ? "" : ", ", type.name);
  }
  throw InputError(fmt::format("unknown element type '{}'; use one of {}", name, known));
}

double load_element(DType dtype, const void* address) { return describe(dtype).load(address); }

void store_element(DType dtype, void* address, double value) { describe(dtype).store(address, value); }

}  // namespace tilewright
