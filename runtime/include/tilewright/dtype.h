#pragma once

#include <cstdint>
#include <string_view>

namespace tilewright {

/// An element type. `boolean` takes one byte in memory. The two `fnuz` types are the FP8 of AMD's MI300: the
/// same bits mean half as much, there is no infinity, and the one NaN lies where minus zero would.
/// `i4`, `u4` and `e2m1` are packed: two share a byte, the first in its low half. `e8m0` is a power of two.
enum class DType : std::uint8_t {
  boolean,
  i8,
  i32,
  i64,
  e4m3fn,
  e5m2,
  f16,
  bf16,
  f32,
  e4m3fnuz,
  e5m2fnuz,
  i16,
  u8,
  u16,
  u32,
  u64,
  u4,
  i4,
  e2m1,
  e8m0
};
using enum DType;

constexpr bool is_packed(DType dtype) { return dtype == u4 || dtype == i4 || dtype == e2m1; }
int size_in_bits(DType dtype);
/// Rounded up.
int size_in_bytes(DType dtype);
bool is_floating(DType dtype);
/// u4 to u64.
bool is_unsigned(DType dtype);
/// "bool", "i8", ... as spelled above.
std::string_view name_of(DType dtype);
/// The inverse of `name_of`. Also takes PyTorch's spellings, such as "bfloat16" and "half".
DType parse_dtype(std::string_view name);

/// Reads one element from host memory. A packed one is the low half of a byte of its own, here and below.
double load_element(DType dtype, const void* address);
/// Writes one element to host memory, converting as `Tile::to` does: floats round to nearest even, FP8
/// saturates, and integers truncate toward zero and saturate, with NaN giving 0.
void store_element(DType dtype, void* address, double value);

}  // namespace tilewright
