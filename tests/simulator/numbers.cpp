#include "tests/simulator/numbers.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

namespace tilewright::simulator {
namespace {

double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52);
}

int smallest_exponent(const Format& format) {
  return (format.has_one_zero ? 1 : 2) - (1 << (format.exponent_bits - 1));
}

template <const Format& format>
const float* table_of() {
  static const std::vector<float> values = [] {
    std::vector<float> decoded(1 << format.bits());
    for (std::size_t i = 0; i < decoded.size(); ++i) decoded[i] = static_cast<float>(format.decode(i));
    return decoded;
  }();
  return values.data();
}

}  // namespace

double round_to_integer(double value, Rounding rounding) {
  switch (rounding) {
    case Rounding::nearest_even:
      return std::nearbyint(value);
    case Rounding::toward_zero:
      return std::trunc(value);
    case Rounding::down:
      return std::floor(value);
    case Rounding::up:
      return std::ceil(value);
    case Rounding::nearest_away:
      break;
  }
  return std::round(value);
}

double Format::smallest_normal() const { return power_of_two(smallest_exponent(*this)); }

double Format::decode(std::uint64_t pattern) const {
  const std::uint32_t one = 1U << fraction_bits;
  const std::uint32_t fraction = pattern & (one - 1);
  const int top = (1 << exponent_bits) - 1;
  const int field = static_cast<int>(pattern >> fraction_bits & top);
  double size = (field == 0 ? fraction : one + fraction) *
                power_of_two(std::max(field, 1) - 1 + smallest_exponent(*this) - fraction_bits);
  if (field == top && has_infinity) size = fraction == 0 ? INFINITY : NAN;
  const bool negative = (pattern >> (bits() - 1) & 1) != 0;
  if (has_one_zero ? negative && size == 0 : field == top && fraction == one - 1) size = NAN;
  return negative ? -size : size;
}

std::uint32_t Format::encode(double value, Rounding rounding, bool saturate) const {
  const std::uint32_t sign_bit = 1U << (bits() - 1);
  const std::uint32_t nan = has_one_zero ? sign_bit : sign_bit - 1;
  if (std::isnan(value)) return nan;
  const bool negative = std::signbit(value);
  const std::uint32_t sign = negative ? sign_bit : 0;
  const std::uint32_t overflow = has_infinity ? nan >> fraction_bits << fraction_bits : nan;
  if (std::isinf(value)) return sign | (saturate ? overflow - 1 : overflow);

  const int own_exponent = static_cast<int>(std::bit_cast<std::uint64_t>(value) >> 52 & 0x7ff) - 1023;
  const int exponent = std::max(own_exponent, smallest_exponent(*this));
  const double units = std::abs(round_to_integer(value * power_of_two(fraction_bits - exponent), rounding));
  // The leading one of a normal number adds 1 to the exponent field, and so does a carry out of the fraction.
  const std::uint64_t size =
      (static_cast<std::uint64_t>(exponent - smallest_exponent(*this)) << fraction_bits) +
      static_cast<std::uint64_t>(units);
  if (size == 0 && has_one_zero) return 0;
  if (size < overflow) return sign | size;
  const bool inward =
      rounding == Rounding::toward_zero || rounding == (negative ? Rounding::up : Rounding::down);
  return sign | (saturate || inward ? overflow - 1 : overflow);
}

const float* Format::table() const {
  if (has_one_zero) return exponent_bits == 4 ? table_of<e4m3fnuz_format>() : table_of<e5m2fnuz_format>();
  if (bits() == 8) return has_infinity ? table_of<e5m2_format>() : table_of<e4m3_format>();
  return exponent_bits == 5 ? table_of<f16_format>() : table_of<bf16_format>();
}

}  // namespace tilewright::simulator
