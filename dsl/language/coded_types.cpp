// Casts to and from the 4-bit types and e8m0.
#include "dsl/language/values.h"
#include "tilewright/operations.h"

namespace tilewright {
using namespace detail;

namespace {

constexpr int least_e8m0 = 0x400000;  // 2^-127 as an f32, where it is subnormal.

/// As an i32 or an f32.
Tile decoded(const Tile& x, Where where) {
  const Tile bytes = relabelled(x, i8, where);
  if (x.dtype() == e2m1)
    return tile_of(
        Tracer::current().emit("tile.widen_e2m1", {value_of(bytes, where)}, {f32, x.shape()}, where));
  const Tile codes = bytes.to(i32, where) & ((1 << size_in_bits(x.dtype())) - 1);
  if (x.dtype() != e8m0) return x.dtype() == u4 ? codes : (codes ^ 8) - 8;
  // The same bit makes 2^-127 of a zero, and NaN of an infinity.
  return (codes << 23 | select(codes == 0 || codes == 255, least_e8m0, 0)).bitcast(f32, where);
}

Tile e2m1_codes(const Tile& x) {
  const Tile size = abs(x);
  // Ties go to the even code.
  const Tile steps = (size > 0.25) + (size >= 0.75) + (size > 1.25) + (size >= 1.75) + (size > 2.5) +
                     (size >= 3.5) + (size > 5);
  return steps | select(x.bitcast(i32) < 0 && !is_nan(x), 8, 0);
}

Tile e8m0_codes(const Tile& x) {
  const Tile bits = minimum(abs(x), 0x1p127).bitcast(i32);
  return select(is_nan(x), 255, select(bits < least_e8m0 * 3 / 2, 0, (bits + least_e8m0) >> 23));
}

Tile codes_of(const Tile& x, DType dtype, Where where) {
  if (dtype == e2m1) return e2m1_codes(x.to(f32, where));
  if (dtype == e8m0) return e8m0_codes(x.to(f32, where));
  const int least = dtype == u4 ? 0 : -8;
  return is_floating(x.dtype()) ? clamp(x.to(i32, where), least, least + 15) : x;
}

}  // namespace

Tile detail::cast_coded(const Tile& x, DType dtype, Where where) {
  if (is_coded(x.dtype())) return decoded(x, where).to(dtype, where);
  return relabelled(codes_of(x, dtype, where).to(i8, where), dtype, where);
}

}  // namespace tilewright
