#include "tilewright/view.h"

#include "dsl/language/access.h"
#include "dsl/language/values.h"
#include "tilewright/operations.h"

namespace tilewright {
using namespace detail;

namespace {

Access locate(const ViewInfo& view, const std::vector<Operand>& coordinates, const Shape& shape,
              std::string_view operation, Where where) {
  const int rank = static_cast<int>(view.extents.size());
  if (std::ssize(coordinates) != rank) {
    fail(where, "{}: the view has {} axes, but {} coordinates were given", operation, rank,
         coordinates.size());
  }
  if (shape.rank() > rank) {
    fail(where, "{}: a {} tile has more axes than the view's {}", operation, shape.to_string(), rank);
  }
  Access access{view, shape, where};
  for (int axis = 0; axis < rank; ++axis) {
    ValueId coordinate = integer_value(coordinates[axis], fmt::format("{}: a coordinate", operation));
    if (type_of(view.extents[axis]).dtype == i64 && Tracer::current().index_type() == i64)
      coordinate = cast(coordinate, i64, where);
    const Shape positions = type_of(coordinate).shape;
    if (positions.rank() > 0) {
      const int tile_axis = axis - (rank - shape.rank());
      if (tile_axis < 0 || positions != Shape{shape[tile_axis]}) {
        fail(where, "{}: coordinate {} is a {} tile; for a {} access it must be a scalar{}", operation, axis,
             positions.to_string(), shape.to_string(),
             tile_axis < 0 ? "" : fmt::format(" or {} positions along one axis", shape[tile_axis]));
      }
      coordinate = reshape(coordinate, along_axis(shape.rank(), tile_axis, shape[tile_axis]), where);
    }
    access.coordinates.push_back(coordinate);
  }
  return access;
}

Tile load_from(const View& view, const std::vector<Operand>& coordinates, const Shape& shape,
               std::optional<ValueId> fill, Where where) {
  check_tile_shape(shape, "load", where);
  const Access access = locate(Tracer::current().info(view, where), coordinates, shape, "load", where);
  return access.view.packed ? load_packed(access, view.dtype(), fill) : tile_of(access.load(fill));
}

void refuse_packed(const ViewInfo& view, std::string_view operation, Where where) {
  if (!view.packed) return;
  fail(where, "{}: an {} is half a byte; pass the tensor's `bitcast(u8)`, and `bitcast` the tiles", operation,
       name_of(*view.packed));
}

}  // namespace

DType View::dtype() const {
  const ViewInfo view = Tracer::current().info(*this, Where::current());
  return view.packed.value_or(type_of(view.value).dtype);
}

int View::rank() const {
  return static_cast<int>(Tracer::current().info(*this, Where::current()).extents.size());
}

Index View::extent(int axis, Where where) const {
  Tracer& tracer = Tracer::current();
  axis = checked_axis(axis, rank(), "extent", where);
  const Tile extent = tile_of(cast(tracer.info(*this, where).extents[axis], tracer.index_type(), where));
  return is_packed(dtype()) && axis + 1 == rank() ? extent * 2 : extent;
}

std::optional<std::int64_t> View::constant_extent(int axis, Where where) const {
  const Tracer& tracer = Tracer::current();
  axis = checked_axis(axis, rank(), "extent", where);
  const std::optional<std::int64_t> extent = tracer.value(tracer.info(*this, where).extents[axis]).constant;
  return extent && is_packed(dtype()) && axis + 1 == rank() ? *extent * 2 : extent;
}

Index View::stride(int axis, Where where) const {
  Tracer& tracer = Tracer::current();
  refuse_packed(tracer.info(*this, where), "stride", where);
  return tile_of(tracer.info(*this, where).strides[checked_axis(axis, rank(), "stride", where)]);
}

Pointers View::pointer(Where where) const {
  Tracer& tracer = Tracer::current();
  const ViewInfo view = tracer.info(*this, where);
  refuse_packed(view, "pointer", where);
  const bool has_wide_strides = !view.strides.empty() && type_of(view.strides.front()).dtype == i64;
  // In debug mode a stray offset is reported as it is.
  const DType offsets = has_wide_strides || tracer.debugging() ? i64 : tracer.index_type();
  const ViewInfo array{.base = view.base, .parameter = view.parameter, .origin = view.origin};
  return Tracer::pointers(tracer.add_view(dtype(), array, where), tile_of(tracer.integer(0, offsets, where)));
}

Tile View::load(const std::vector<Operand>& coordinates, const Shape& shape, Where where) const {
  return load_from(*this, coordinates, shape, std::nullopt, where);
}

Tile View::load(const std::vector<Operand>& coordinates, const Shape& shape, const Operand& fill) const {
  const ValueId value = value_as(fill, dtype());
  const Type type = type_of(value);
  if (!type.is_scalar())
    fail(fill.where(), "load: the fill must be a scalar, not a {} tile", type.describe());
  return load_from(*this, coordinates, shape, value, fill.where());
}

void View::store(const std::vector<Operand>& coordinates, const Tile& tile, Where where) const {
  const ValueId value = value_of(tile, where);
  const Access access =
      locate(Tracer::current().info(*this, where), coordinates, tile.shape(), "store", where);
  access.view.packed ? store_packed(access, dtype(), tile) : access.store(value);
}

Tile View::atomic(Atomic operation, const std::vector<Operand>& coordinates, const Tile& tile,
                  Ordering ordering, Where where) const {
  const ValueId value = value_of(tile, where);
  const Access access =
      locate(Tracer::current().info(*this, where), coordinates, tile.shape(), "atomic", where);
  refuse_packed(access.view, "atomic", where);
  return tile_of(access.atomic(operation, value, ordering));
}

}  // namespace tilewright
