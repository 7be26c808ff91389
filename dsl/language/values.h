// Conversions of traced values, which the operations share.
#pragma once

#include <string_view>

#include "dsl/trace/message.h"
#include "dsl/trace/tracer.h"

namespace tilewright::detail {

// In the current trace.
inline Tile tile_of(ValueId value) { return Tracer::current().tile(value); }
inline ValueId value_of(const Tile& tile, Where where) { return Tracer::current().use(tile, where); }
inline Type type_of(ValueId value) { return Tracer::current().type(value); }
inline Type type_of(const Tile& tile, Where where) { return type_of(value_of(tile, where)); }

/// Fails unless a tile may have this shape.
void check_tile_shape(const Shape& shape, std::string_view operation, Where where);
/// `axis` counted from the first, for a negative one counts from the last. Fails if it is out of range.
int checked_axis(int axis, int rank, std::string_view operation, Where where);

/// The shape to which all the operands broadcast.
Shape common_shape(std::string_view operation, std::initializer_list<Operand> operands);
/// Of `rank` axes, with an extent of 1 on all but one.
Shape along_axis(int rank, int axis, std::int64_t extent);
/// `shape` with one more axis, before `position`.
Shape with_axis_inserted(const Shape& shape, int position, std::int64_t extent, Where where);

ValueId cast(ValueId value, DType dtype, Where where);
/// For `cast`, where either type is unsigned. The compiler's own cast knows only signed ones.
Tile cast_unsigned(const Tile& x, DType dtype, Where where);
/// The compiler knows these only as bytes. A packed element is the low half of one, whose other bits are
/// stray.
inline bool is_coded(DType dtype) { return is_packed(dtype) || dtype == e8m0; }
/// For `cast`, where either type is such.
Tile cast_coded(const Tile& x, DType dtype, Where where);
/// The same bits, of a type that the compiler holds in as many.
Tile relabelled(const Tile& x, DType dtype, Where where);
DType signed_type(int bytes);
DType unsigned_type(int bytes);
ValueId reshape(ValueId value, const Shape& shape, Where where);
ValueId broadcast(ValueId value, const Shape& shape, Where where);
/// The operand, be it a tile or a C++ number, with this element type.
ValueId value_as(const Operand& operand, DType dtype);
/// An integer operand as i32 or i64, whichever is the narrower that holds it.
ValueId integer_value(const Operand& operand, std::string_view role);
/// As `integer_value`, for a scalar.
ValueId scalar_integer(const Operand& operand, std::string_view role);

}  // namespace tilewright::detail
