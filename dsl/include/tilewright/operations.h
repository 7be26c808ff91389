// Operations on tiles. Shapes broadcast by NumPy's rules; docs/language.md says how types combine.
#pragma once

#include <cstdint>

#include "tilewright/tile.h"

namespace tilewright {

Tile zeros(const Shape& shape, DType dtype, Where where = Where::current());
/// `value` is a number or a scalar.
Tile full(const Shape& shape, const Operand& value, DType dtype);
/// 0, 1, ..., count - 1, as i32.
Tile arange(std::int64_t count, Where where = Where::current());
/// Each element `times` times over along `axis`: [a, b] becomes [a, a, b, b].
Tile repeat(const Tile& tile, int axis, std::int64_t times, Where where = Where::current());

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

Tile operator==(const Operand& left, const Operand& right);
Tile operator!=(const Operand& left, const Operand& right);
Tile operator<(const Operand& left, const Operand& right);
Tile operator<=(const Operand& left, const Operand& right);
Tile operator>(const Operand& left, const Operand& right);
Tile operator>=(const Operand& left, const Operand& right);

/// On bool tiles. Both sides are always evaluated.
Tile operator&&(const Operand& left, const Operand& right);
Tile operator||(const Operand& left, const Operand& right);
Tile operator!(const Operand& operand);

/// Where one side is NaN, `minimum` and `maximum` give the other.
Tile minimum(const Operand& left, const Operand& right);
Tile maximum(const Operand& left, const Operand& right);
Tile clamp(const Operand& value, const Operand& low, const Operand& high);
Tile select(const Operand& condition, const Operand& if_true, const Operand& if_false);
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
Tile erf(const Operand& operand);
Tile tanh(const Operand& operand);
/// One instruction where the hardware has it, with a relative error of up to 2^-11.
Tile fast_tanh(const Operand& operand);

/// Whether a reduction leaves its axis in place, with extent 1.
enum class KeepAxis : std::uint8_t { no, yes };
constexpr KeepAxis keep_axis = KeepAxis::yes;

/// Sums floats in f32, and bool and i8 in i32. A negative axis counts from the last.
Tile sum(const Tile& tile, int axis, KeepAxis keep = KeepAxis::no, Where where = Where::current());
Tile max(const Tile& tile, int axis, KeepAxis keep = KeepAxis::no, Where where = Where::current());
Tile min(const Tile& tile, int axis, KeepAxis keep = KeepAxis::no, Where where = Where::current());

/// [M, K] times [K, N]: f32 for floats, i32 for i8. `acc += dot(a, b)` and `acc += dot(a, b) * scale`
/// each become one operation.
Tile dot(const Tile& left, const Tile& right, Where where = Where::current());

}  // namespace tilewright
