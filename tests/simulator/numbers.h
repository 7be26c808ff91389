// Binary floating-point formats of at most 32 bits. Shares no code with the compiler or the runtime.
#pragma once

#include <cstdint>

namespace tilewright::simulator {

enum class Rounding : std::uint8_t { nearest_even, toward_zero, down, up, nearest_away };

struct Format {
  int exponent_bits;
  int fraction_bits;
  bool has_infinity = true;  ///< If not, only the pattern of all ones is a NaN.
  /// AMD's "fnuz": the pattern of -0 is the only NaN, and the exponent's bias is one more.
  bool has_one_zero = false;

  int bits() const { return 1 + exponent_bits + fraction_bits; }
  double smallest_normal() const;
  /// Ignores the bits above the format's own.
  double decode(std::uint64_t pattern) const;
  /// With `saturate`, whatever is too large becomes the largest finite value. A NaN becomes 0x7f...f,
  /// if that is one.
  std::uint32_t encode(double value, Rounding rounding = Rounding::nearest_even, bool saturate = false) const;
  /// Every value, by pattern. Only for the formats below of at most 16 bits.
  const float* table() const;
};

inline constexpr Format e4m3_format{4, 3, false};
inline constexpr Format e5m2_format{5, 2};
inline constexpr Format e4m3fnuz_format{4, 3, false, true};
inline constexpr Format e5m2fnuz_format{5, 2, false, true};
inline constexpr Format f16_format{5, 10};
inline constexpr Format bf16_format{8, 7};
inline constexpr Format tf32_format{8, 10};
inline constexpr Format f32_format{8, 23};

double round_to_integer(double value, Rounding rounding);

}  // namespace tilewright::simulator
