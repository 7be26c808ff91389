// Casts with a stated rounding or saturation, built from the usual cast and bitcasts.
#include "dsl/language/values.h"
#include "tilewright/operations.h"

namespace tilewright {
using namespace detail;

namespace {

Tile round_to_whole(const Tile& x, Rounding rounding) {
  if (rounding != Rounding::nearest_even && rounding != Rounding::nearest_away) return x;
  const Tile magnitude = abs(x);
  const Tile lower = floor(magnitude);
  const Tile fraction = magnitude - lower;
  const Tile odd = floor(lower * 0.5) * 2 != lower;
  const Tile up =
      rounding == Rounding::nearest_away ? fraction >= 0.5 : fraction > 0.5 || (fraction == 0.5 && odd);
  const Tile whole = select(up, lower + 1, lower);
  return select(x < 0, -whole, whole);
}

/// Where rounding to nearest went outwards, the value one step nearer to zero.
Tile narrow_toward_zero(const Tile& x, DType dtype, Where where) {
  if (dtype == bf16) return select(is_nan(x), x, (x.bitcast(i32) & -0x10000).bitcast(f32)).to(bf16);
  const Tile nearest = x.to(dtype);
  const Tile outwards = abs(nearest.to(f32)) > abs(x);
  if (size_in_bytes(dtype) == 1) {
    Tile inwards = relabelled(nearest, i8, where) - 1;
    if (dtype == e4m3fnuz || dtype == e5m2fnuz)
      inwards = select(inwards == -128, 0, inwards);                 // No minus zero.
    if (dtype == e8m0) inwards = select(inwards == -1, 0, inwards);  // No zero at all.
    return select(outwards, relabelled(inwards, dtype, where), nearest);
  }
  // An f16 has 10 bits of mantissa, and below 2^-14 steps of 2^-24.
  const Tile normal = (clamp(x, -65504, 65504).bitcast(i32) & -0x2000).bitcast(f32);
  const Tile subnormal = floor(abs(x) * 0x1p24) * select(x < 0, -0x1p-24, 0x1p-24);
  return select(outwards, select(abs(x) < 0x1p-14, subnormal, normal).to(f16), nearest);
}

double largest(DType dtype) {
  if (dtype == f16) return 65504;
  return dtype == bf16 ? 0x1.FEp127 : 0x1.FFFFFEp127;
}

}  // namespace

Tile Tile::to(DType dtype, const CastOptions& options, Where where) const {
  const DType from = type_of(*this, where).dtype;
  if (dtype == boolean) return to(dtype, where);
  if (is_coded(from)) return to(is_floating(from) ? f32 : i32, where).to(dtype, options, where);
  if (!is_floating(dtype)) {
    if (is_floating(from)) return round_to_whole(to(f32, where), options.rounding).to(dtype, where);
    if (!options.saturate || from == boolean) return to(dtype, where);
    const auto value_bits = [](DType type) { return size_in_bits(type) - (is_unsigned(type) ? 0 : 1); };
    const int bits = value_bits(dtype);
    Tile x = is_unsigned(dtype) && !is_unsigned(from) ? maximum(*this, 0) : *this;
    if (bits < value_bits(from)) {
      const Tile greatest = full({}, static_cast<std::int64_t>(UINT64_MAX >> (64 - bits)), from);
      x = is_unsigned(from) ? minimum(x, greatest) : clamp(x, ~greatest, greatest);
    }
    return x.to(dtype, where);
  }
  const bool toward_zero = options.rounding == Rounding::toward_zero;
  if (options.rounding == Rounding::nearest_away || (toward_zero && !is_floating(from))) {
    fail(where, "to: {} cannot be rounded to {} in that way; use Rounding::nearest_even", name_of(from),
         name_of(dtype));
  }
  Tile x = to(f32, where);
  if (options.saturate && size_in_bytes(dtype) > 1)
    x = select(is_nan(x), x, clamp(x, -largest(dtype), largest(dtype)));
  return toward_zero && dtype != f32 ? narrow_toward_zero(x, dtype, where) : x.to(dtype, where);
}

}  // namespace tilewright
