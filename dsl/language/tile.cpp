#include "tilewright/tile.h"

#include "dsl/language/values.h"

namespace tilewright {
using namespace detail;

namespace detail {

ValueId cast(ValueId value, DType dtype, Where where) {
  Tracer& tracer = Tracer::current();
  const Type from = type_of(value);
  if (from.dtype == dtype) return value;
  if (is_coded(from.dtype) || is_coded(dtype))
    return value_of(cast_coded(tile_of(value), dtype, where), where);
  if (is_unsigned(from.dtype) || is_unsigned(dtype))
    return value_of(cast_unsigned(tile_of(value), dtype, where), where);
  if (from.dtype == i32 && dtype == i64 && tracer.index_type() == i64)
    return tracer.recompute(value, i64, where);
  const ValueId result = tracer.emit("tile.cast", {value}, {dtype, from.shape}, where);
  if (from.dtype == i32 && dtype == i64) tracer.copy_known_value(value, result);
  return result;
}

ValueId value_as(const Operand& operand, DType dtype) {
  Tracer& tracer = Tracer::current();
  const std::optional<ValueId> tile = tracer.tile_in(operand);
  return cast(tile ? *tile : tracer.number(operand, dtype), dtype, operand.where());
}

ValueId integer_value(const Operand& operand, std::string_view role) {
  const DType dtype = Tracer::current().dtype_of(operand);
  if (is_floating(dtype) || dtype == boolean) {
    fail(operand.where(), "{} must be an integer, not {}", role, name_of(dtype));
  }
  return value_as(operand, size_in_bytes(dtype) == 8 || dtype == u32 ? i64 : i32);
}

ValueId scalar_integer(const Operand& operand, std::string_view role) {
  const ValueId value = integer_value(operand, role);
  const Type type = type_of(value);
  if (!type.is_scalar()) fail(operand.where(), "{} must be a scalar, not a {} tile", role, type.describe());
  return value;
}

}  // namespace detail

Tile::Tile() : variable_(Tracer::current().declare()) {}

Tile::Tile(const Tile& other) : Tile() { Tracer::current().assign(*this, other); }

Tile::~Tile() { Tracer::forget(variable_); }

Tile& Tile::operator=(const Tile& other) {
  if (this != &other) Tracer::current().assign(*this, other);
  return *this;
}

DType Tile::dtype() const { return type_of(*this, Where::current()).dtype; }

Shape Tile::shape() const { return type_of(*this, Where::current()).shape; }

Tile Tile::to(DType dtype, Where where) const { return tile_of(cast(value_of(*this, where), dtype, where)); }

Operand::Operand(const Tile& tile, Where where)
    : kind_(Kind::tile), value_(Tracer::current().read(tile)), where_(where) {}

Index::Index(const Tile& tile, Where where)
    : Tile(tile_of(scalar_integer(Operand(tile, where), "an Index"))) {}

Tile Index::from_number(const Operand& number) {
  Tracer& tracer = Tracer::current();
  const bool wide = Tracer::is_long(number) || tracer.dtype_of(number) == i64;
  const ValueId value = tracer.number(number, wide ? i64 : tracer.index_type());
  if (tracer.index_type() == i32) tracer.note_promotion(value, {number});
  return tile_of(value);
}

}  // namespace tilewright
