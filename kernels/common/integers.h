#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "tilewright/description.h"

namespace tilewright::kernels {

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
constexpr std::int64_t round_up(std::int64_t value, std::int64_t step) {
  return ceil_div(value, step) * step;
}

/// The value, brought within these limits and then rounded up to a power of two.
constexpr int power_of_two_above(std::int64_t value, int least, int greatest) {
  return static_cast<int>(std::bit_ceil<std::uint64_t>(std::clamp<std::int64_t>(value, least, greatest)));
}
/// The same from 1, rounded down.
constexpr int power_of_two_below(std::int64_t value, int greatest) {
  return static_cast<int>(std::bit_floor<std::uint64_t>(std::clamp<std::int64_t>(value, 1, greatest)));
}

}  // namespace tilewright::kernels
