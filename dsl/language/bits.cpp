// Unsigned integers and bitcasts, built from signed casts, masks and shifts.
#include <bit>

#include "dsl/language/values.h"
#include "tilewright/operations.h"
#include "tilewright/reductions.h"

namespace tilewright {
using namespace detail;

DType detail::signed_type(int bytes) {
  return std::array{i8, i16, i32, i64}.at(std::countr_zero<unsigned>(bytes));
}

DType detail::unsigned_type(int bytes) {
  return std::array{u8, u16, u32, u64}.at(std::countr_zero<unsigned>(bytes));
}

namespace {

constexpr float top_bit = 0x1p63F;

Tile greatest(int bytes, DType as) { return full({}, (std::int64_t{1} << (8 * bytes)) - 1, as); }

/// Into a signed type that holds every value, if there is one.
Tile zero_extended(const Tile& x, Where where) {
  const int bytes = size_in_bytes(x.dtype());
  const Tile bits = x.bitcast(signed_type(bytes), where);
  const DType wide = bytes < 4 ? i32 : i64;
  return bytes == 8 ? bits : bits.to(wide, where) & greatest(bytes, wide);
}

Tile saturated(const Tile& real, int bytes, Where where) {
  const DType wide = bytes < 4 ? i32 : i64;
  if (bytes < 8) return clamp(real.to(wide, where), 0, greatest(bytes, wide));
  return select(real >= top_bit, (real - top_bit).to(i64, where) ^ INT64_MIN,
                maximum(real.to(i64, where), 0));
}

Tile split_bits(const Tile& x, DType dtype, Where where) {
  const int bits = size_in_bits(dtype), parts = size_in_bits(x.dtype()) / bits;
  Shape shape = x.shape().rank() > 0 ? x.shape() : Shape{1};
  shape[-1] *= parts;
  const Tile words =
      x.bitcast(signed_type(size_in_bytes(x.dtype())), where).unsqueeze(x.shape().rank(), where);
  const Tile pieces = words >> (arange(parts, where) * bits).to(words.dtype(), where);
  return relabelled(pieces.to(signed_type(size_in_bytes(dtype)), where).reshape(shape, where), dtype, where);
}

Tile join_bits(const Tile& x, DType dtype, Where where) {
  const int bits = size_in_bits(x.dtype()), parts = size_in_bits(dtype) / bits;
  Shape shape = x.shape();
  if (shape.rank() == 0 || shape[-1] % parts != 0) {
    fail(where,
         "bitcast: {} of {} make one {}, so the last extent must be a multiple of {}, and the tile is {}",
         parts, name_of(x.dtype()), name_of(dtype), parts, shape.to_string());
  }
  shape[-1] /= parts;
  const DType piece = bits == 4 ? u4 : unsigned_type(bits / 8), word = unsigned_type(size_in_bytes(dtype));
  const Tile pieces = x.bitcast(piece, where).to(word, where).reshape({-1, parts}, where);
  const auto either = [](const Tile& a, const Tile& b) { return a | b; };
  return reduce(pieces << (arange(parts, where) * bits).to(i8, where), 1, either, KeepAxis::no, where)
      .reshape(shape, where)
      .bitcast(dtype, where);
}

}  // namespace

Tile detail::cast_unsigned(const Tile& x, DType dtype, Where where) {
  if (x.dtype() == u64 && is_floating(dtype)) {
    // Halved with its last bit kept, it rounds as the whole would.
    const Tile bits = x.bitcast(i64, where);
    const Tile half = (shift_right_logical(bits, 1) | (bits & 1)).to(f32, where);
    return select(bits < 0, half + half, bits.to(f32, where)).to(dtype, where);
  }
  if (is_unsigned(x.dtype())) return zero_extended(x, where).to(dtype, where);
  const int bytes = size_in_bytes(dtype);
  const Tile integers = is_floating(x.dtype()) ? saturated(x.to(f32, where), bytes, where) : x;
  return integers.to(signed_type(bytes), where).bitcast(dtype, where);
}

Tile detail::relabelled(const Tile& x, DType dtype, Where where) {
  if (x.dtype() == dtype) return x;
  return tile_of(Tracer::current().emit("tile.bitcast", {value_of(x, where)}, {dtype, x.shape()}, where));
}

Tile Tile::bitcast(DType dtype, Where where) const {
  const DType from = type_of(*this, where).dtype;
  if (from != dtype && (from == boolean || dtype == boolean))
    fail(where, "bitcast: a bool has no bits to speak of; convert it with `to`");
  if (size_in_bits(from) > size_in_bits(dtype)) return split_bits(*this, dtype, where);
  if (size_in_bits(from) < size_in_bits(dtype)) return join_bits(*this, dtype, where);
  return relabelled(*this, dtype, where);
}

}  // namespace tilewright
