#include "dsl/debug/checks.h"
#include "dsl/language/access.h"
#include "dsl/language/values.h"
#include "tilewright/operations.h"

namespace tilewright::detail {
namespace {

bool may_be_whole_bytes(const Access& access) {
  return access.shape.rank() > 0 && access.shape[-1] % 2 == 0 &&
         type_of(access.coordinates.back()).is_scalar();
}

Access in_bytes(Access access) {
  Tracer& tracer = Tracer::current();
  ValueId& first = access.coordinates.back();
  const Type type = type_of(first);
  // In debug mode `multiple_of` promises nothing.
  if (tracer.debugging()) check_multiple(tile_of(first), 2, access.where);
  first = tracer.emit("arith.divsi", {first, tracer.integer(2, type.dtype, access.where)}, type, access.where,
                      tracer.debugging() ? "" : halving_mark);
  access.shape[-1] /= 2;
  return access;
}

}  // namespace

Tile load_packed(Access access, DType dtype, std::optional<ValueId> fill) {
  const Where where = access.where;
  if (fill) fill = value_as(tile_of(*fill).bitcast(u4, where) * 0x11, u8);
  if (may_be_whole_bytes(access)) return tile_of(in_bytes(access).load(fill)).bitcast(dtype, where);

  // Each element's byte is gathered.
  Tile positions = tile_of(access.coordinates.back());
  if (const int rank = access.shape.rank(); rank > 0 && positions.shape().rank() == 0) {
    const Shape along_row = along_axis(rank, rank - 1, access.shape[-1]);
    positions = positions + arange(along_row[-1], where).reshape(along_row, where);
  }
  access.coordinates.back() = value_of(positions >> 1, where);
  return (tile_of(access.load(fill)) >> (positions & 1) * 4).to(u4, where).bitcast(dtype, where);
}

void store_packed(const Access& access, DType dtype, const Tile& tile) {
  if (tile.dtype() != dtype) {
    fail(access.where, "store: the tile is {} and the view is {}; convert it with `.to(view.dtype())`",
         name_of(tile.dtype()), name_of(dtype));
  }
  if (!may_be_whole_bytes(access)) {
    fail(access.where,
         "store: two {} share a byte, so the last extent must be even, and its coordinate a scalar",
         name_of(dtype));
  }
  in_bytes(access).store(value_of(tile.bitcast(u8, access.where), access.where));
}

}  // namespace tilewright::detail
