#pragma once

#include <cstdint>
#include <string_view>

namespace tilewright {

/// An element type. `boolean` takes one byte in memory. The two `fnuz` types are the FP8 of AMD's MI300: the
/// same bits mean half as much, there is no infinity, and the one NaN lies where minus zero would.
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
  u64
};
using enum DType;

int size_in_bytes(DType dtype);
bool is_floating(DType dtype);
/// u8, u16, u32 or u64.
bool is_unsigned(DType dtype);
/// "bool", "i8", ... as spelled above.
std::string_view name_of(DType dtype);
/// The inverse of `name_of`. Also takes PyTorch's spellings, such as "bfloat16" and "half".
DType parse_dtype(std::string_view name);

/// Reads one element from host memory.
double load_element(DType dtype, const void* address);
/// Writes one element to host memory, converting as `Tile::to` does: floats round to nearest even, FP8
/// saturates, and integers truncate toward zero and saturate, with NaN giving 0.
void store_element(DType dtype, void* address, double value);

}  // namespace tilewright
