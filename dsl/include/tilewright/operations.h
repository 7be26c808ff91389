// Operations on tiles. Shapes broadcast by NumPy's rules; docs/language.md says how types combine.
#pragma once

#include <cstdint>
#include <vector>

#include "tilewright/tile.h"

namespace tilewright {

Tile zeros(const Shape& shape, DType dtype, Where where = Where::current());
/// `value` is a number or a scalar.
Tile full(const Shape& shape, const Operand& value, DType dtype);
/// 0, 1, ..., count - 1, as i32.
Tile arange(std::int64_t count, Where where = Where::current());
/// Each element `times` times over along `axis`: [a, b] becomes [a, a, b, b].
Tile repeat(const Tile& tile, int axis, std::int64_t times, Where where = Where::current());

/// Joins tiles that differ only in their extent on `axis`.
Tile concatenate(const std::vector<Tile>& tiles, int axis, Where where = Where::current());
/// Promises that every element of an integer tile is a multiple of `factor`, so that accesses at such
/// offsets can be wide. A false promise gives undefined behaviour.
Tile multiple_of(const Operand& integers, std::int64_t factor);

Tile operator+(const Operand& left, const Operand& right);
Tile operator-(const Operand& left, const Operand& right);
Tile operator*(const Operand& left, const Operand& right);
/// Integers truncate toward zero. Dividing one by zero gives an unspecified value, and does not trap.
Tile operator/(const Operand& left, const Operand& right);
Tile operator%(const Operand& left, const Operand& right);
Tile operator-(const Operand& operand);

Tile& operator+=(Tile& left, const Operand& right);
Tile& operator-=(Tile& left, const Operand& right);
Tile& operator*=(Tile& left, const Operand& right);
Tile& operator/=(Tile& left, const Operand& right);
Tile& operator%=(Tile& left, const Operand& right);
Tile& operator&=(Tile& left, const Operand& right);
Tile& operator|=(Tile& left, const Operand& right);
Tile& operator^=(Tile& left, const Operand& right);
Tile& operator<<=(Tile& left, const Operand& right);
Tile& operator>>=(Tile& left, const Operand& right);

Tile operator==(const Operand& left, const Operand& right);
Tile operator!=(const Operand& left, const Operand& right);
Tile operator<(const Operand& left, const Operand& right);
Tile operator<=(const Operand& left, const Operand& right);
Tile operator>(const Operand& left, const Operand& right);
Tile operator>=(const Operand& left, const Operand& right);

/// On integers, and the first four on bool too. A shift takes its count modulo the width; >> keeps the sign.
Tile operator&(const Operand& left, const Operand& right);
Tile operator|(const Operand& left, const Operand& right);
Tile operator^(const Operand& left, const Operand& right);
Tile operator~(const Operand& operand);
Tile operator<<(const Operand& left, const Operand& count);
Tile operator>>(const Operand& left, const Operand& count);
Tile shift_right_logical(const Operand& left, const Operand& count);

/// On bool tiles. Both sides are always evaluated.
Tile operator&&(const Operand& left, const Operand& right);
Tile operator||(const Operand& left, const Operand& right);
Tile operator!(const Operand& operand);
// Without these, C++'s own operators would match as well, through the conversion that refuses `if (tile)`.
Tile operator&&(const Tile& left, const Operand& right);
Tile operator||(const Tile& left, const Operand& right);
Tile operator!(const Tile& operand);
namespace detail {
/// Stands in for the caller's line, which an operator cannot take.
Where where_made(const Tile& tile);
}  // namespace detail
template <std::derived_from<Tile> T>
Tile operator&&(const T& left, std::same_as<bool> auto right) {
  return left && Operand(right, detail::where_made(left));
}
template <std::derived_from<Tile> T>
Tile operator||(const T& left, std::same_as<bool> auto right) {
  return left || Operand(right, detail::where_made(left));
}
template <std::derived_from<Tile> T>
Tile operator&&(std::same_as<bool> auto left, const T& right) {
  return right && left;
}
template <std::derived_from<Tile> T>
Tile operator||(std::same_as<bool> auto left, const T& right) {
  return right || left;
}

/// Where one side is NaN, `minimum` and `maximum` give the other.
Tile minimum(const Operand& left, const Operand& right);
Tile maximum(const Operand& left, const Operand& right);
Tile clamp(const Operand& value, const Operand& low, const Operand& high);
Tile select(const Operand& condition, const Operand& if_true, const Operand& if_false);
Tile is_nan(const Operand& operand);
Tile abs(const Operand& operand);
/// a * b + c, rounded once.
Tile fma(const Operand& a, const Operand& b, const Operand& c);

Tile floor(const Operand& operand);
Tile ceil(const Operand& operand);
Tile sqrt(const Operand& operand);
Tile rsqrt(const Operand& operand);
Tile exp(const Operand& operand);
Tile exp2(const Operand& operand);
Tile log(const Operand& operand);
Tile log2(const Operand& operand);
Tile sin(const Operand& operand);
Tile cos(const Operand& operand);
Tile erf(const Operand& operand);
Tile tanh(const Operand& operand);
/// One instruction where the hardware has it, with a relative error of up to 2^-11.
Tile fast_tanh(const Operand& operand);
/// Of floats: the dividend times the divisor's reciprocal, within 2 ulp for a divisor from 2^-126 to 2^126.
Tile fast_divide(const Operand& dividend, const Operand& divisor);

/// How `dot` multiplies f32 tiles. `tf32` drops the low 13 bits of each, and so can use the tensor cores.
enum class Precision : std::uint8_t { exact, tf32 };

/// [M, K] times [K, N]: f32 for floats, i32 for i8. `acc += dot(a, b)` and `acc += dot(a, b) * scale`
/// each become one operation. With a third axis in front of both, it is one dot for each of that.
Tile dot(const Tile& left, const Tile& right, Precision precision = Precision::exact,
         Where where = Where::current());

}  // namespace tilewright
