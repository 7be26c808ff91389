#include "tilewright/pointers.h"

#include "dsl/debug/checks.h"
#include "dsl/language/access.h"
#include "dsl/language/values.h"
#include "tilewright/operations.h"

namespace tilewright {
using namespace detail;

namespace {

/// The access that the pointers make, broadcast with the mask and with `values`.
Access locate(const Pointers& pointers, const Tile& offsets, const Operand& mask, const Operand& values,
              std::string_view operation, Where where) {
  Tracer& tracer = Tracer::current();
  const Shape shape = common_shape(operation, {Operand(offsets, where), mask, values});
  Access access{
      tracer.info(pointers, where), shape, where, {broadcast(value_of(offsets, where), shape, where)}};
  if (tracer.dtype_of(mask) != boolean) {
    fail(where, "{}: the mask is {}; it must be bool", operation, name_of(tracer.dtype_of(mask)));
  }
  const ValueId truth = value_as(mask, boolean);
  if (tracer.value(truth).constant != 1) access.mask = broadcast(truth, shape, where);
  return access;
}

/// A C++ number takes the type of the memory. A tile keeps its own, so that a mismatch is reported.
ValueId stored_value(const Operand& value, DType dtype, const Shape& shape) {
  const std::optional<ValueId> tile = Tracer::current().tile_in(value);
  return broadcast(tile ? *tile : value_as(value, dtype), shape, value.where());
}

/// What is added to pointers whose offsets are of type `dtype`.
Tile offsets_for(const Pointers& pointers, DType dtype, const Operand& offsets) {
  Tracer& tracer = Tracer::current();
  const Where where = offsets.where();
  const ViewInfo array = tracer.info(pointers, where);
  const ValueId value = integer_value(offsets, "an offset from a pointer");
  // Whatever lies in a small argument is reached in 32 bits, however the offset was spelled.
  const bool is_needlessly_wide =
      dtype == i32 && array.parameter >= 0 && tracer.value(value).promotion != Promotion::none;
  return tile_of(is_needlessly_wide ? tracer.recompute(value, i32, where) : value);
}

}  // namespace

Pointers& Pointers::operator=(const Pointers& other) {
  if (this == &other) return *this;
  Tracer& tracer = Tracer::current();
  const Where where = where_made(other.offsets_);
  if (tracer.info(*this, where).base != tracer.info(other, where).base) {
    fail(where, "pointers can only be assigned pointers into the same array; use another variable");
  }
  offsets_ = other.offsets_;
  return *this;
}

DType Pointers::dtype() const { return type_of(Tracer::current().info(*this, Where::current()).value).dtype; }

Pointers Pointers::operator+(const Operand& offsets) const {
  return {array_, Operand(offsets_, offsets.where()) + offsets_for(*this, offsets_.dtype(), offsets)};
}

Pointers Pointers::operator-(const Operand& offsets) const {
  return {array_, Operand(offsets_, offsets.where()) - offsets_for(*this, offsets_.dtype(), offsets)};
}

Tile Pointers::load(const Operand& mask, const Operand& fill) const {
  const Access access = locate(*this, offsets_, mask, fill, "load", mask.where());
  const ValueId other = value_as(fill, dtype());
  if (type_of(other).is_scalar()) return tile_of(access.load(other));
  return select(mask, tile_of(access.load(std::nullopt)), tile_of(other));
}

void Pointers::store(const Operand& value, const Operand& mask) const {
  const Access access = locate(*this, offsets_, mask, value, "store", value.where());
  access.store(stored_value(value, dtype(), access.shape));
}

Tile Pointers::atomic(Atomic operation, const Operand& value, const Operand& mask, Ordering ordering) const {
  const Access access = locate(*this, offsets_, mask, value, "atomic", value.where());
  return tile_of(access.atomic(operation, stored_value(value, dtype(), access.shape), ordering));
}

Tile Pointers::compare_and_swap(const Operand& expected, const Operand& desired, const Operand& mask,
                                Ordering ordering) const {
  const Where where = expected.where();
  const Tile offsets =
      offsets_.broadcast_to(common_shape("compare_and_swap", {Operand(offsets_, where), expected}), where);
  const Access access = locate(*this, offsets, mask, desired, "compare_and_swap", where);
  const ValueId value = stored_value(desired, dtype(), access.shape);
  return tile_of(
      access.atomic(Atomic::exchange, value, ordering, stored_value(expected, dtype(), access.shape)));
}

View Pointers::view(const std::vector<Operand>& extents, const std::vector<Operand>& strides,
                    Where where) const {
  Tracer& tracer = Tracer::current();
  if (extents.size() != strides.size() || extents.size() > Shape::max_rank) {
    fail(where, "view: {} extents and {} strides were given; it takes one of each for up to {} axes",
         extents.size(), strides.size(), Shape::max_rank);
  }
  if (shape().rank() > 0)
    fail(where, "view: starts at one pointer, not at a {} tile of them", shape().to_string());
  const ViewInfo array = tracer.info(*this, where);
  const ValueId bytes = value_as(offsets_.to(i64, where) * size_in_bytes(dtype()), i64);
  ViewInfo view{.base = tracer.emit("tile.advance", {array.base, bytes}, type_of(array.base), where),
                .parameter = array.parameter};
  DType offset_type = offsets_.dtype();
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    const Tile extent = tile_of(scalar_integer(extents[axis], "view: an extent"));
    view.extents.push_back(integer_value(maximum(extent, Index(0)), "view: an extent"));
    view.strides.push_back(scalar_integer(strides[axis], "view: a stride"));
    offset_type = std::max(offset_type, type_of(view.strides.back()).dtype);
  }
  for (ValueId& stride : view.strides) stride = cast(stride, offset_type, where);
  if (tracer.debugging()) confine_view(view, array, offsets_, dtype(), where);
  return tracer.add_view(dtype(), std::move(view), where);
}

Pointers pointers_at(const Operand& addresses, DType dtype) {
  Tracer& tracer = Tracer::current();
  const Where where = addresses.where();
  if (tracer.dtype_of(addresses) != i64) {
    fail(where, "pointers_at: an address is an i64, not {}", name_of(tracer.dtype_of(addresses)));
  }
  if (is_packed(dtype))
    fail(where, "pointers_at: an {} has no address; point to u8, and `bitcast` what is loaded",
         name_of(dtype));
  const ValueId address = value_as(addresses, i64);
  const ValueId zero = tracer.integer(0, i64, where);
  // Many addresses are offsets from address 0.
  const bool single = type_of(address).is_scalar();
  ViewInfo array{
      .base = tracer.emit("tile.pointer", {single ? address : zero}, {i8, {}, Type::Kind::pointer}, where)};
  Tile offsets = single ? tile_of(zero) : addresses / size_in_bytes(dtype);
  if (tracer.debugging()) {
    const Tile marked = mark_bad_addresses(tile_of(address), offsets, dtype);
    array.origin = single ? value_of(marked, where) : zero;
    if (!single) offsets = marked;
  }
  return Tracer::pointers(tracer.add_view(dtype, std::move(array), where), offsets);
}

}  // namespace tilewright
