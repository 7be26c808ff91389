#include "tilewright/view.h"

#include "dsl/values.h"

namespace tilewright {
using namespace detail;

namespace {

/// The view and its coordinates, as `tile.load` and `tile.store` take them.
std::vector<ValueId> access_operands(const ViewInfo& view, const std::vector<Operand>& coordinates,
                                     const Shape& shape, std::string_view operation, Where where) {
  const Tracer& tracer = Tracer::current();
  const int rank = static_cast<int>(view.extents.size());
  if (std::ssize(coordinates) != rank) {
    fail(where, "{}: the view has {} axes, but {} coordinates were given", operation, rank,
         coordinates.size());
  }
  if (shape.rank() > rank) {
    fail(where, "{}: a {} tile has more axes than the view's {}", operation, shape.to_string(), rank);
  }
  std::vector<ValueId> operands = {view.value};
  for (int axis = 0; axis < rank; ++axis) {
    ValueId coordinate = integer_value(coordinates[axis], fmt::format("{}: a coordinate", operation));
    const Shape positions = tracer.type(coordinate).shape;
    if (positions.rank() > 0) {
      const int tile_axis = axis - (rank - shape.rank());
      if (tile_axis < 0 || positions != Shape{shape[tile_axis]}) {
        fail(where, "{}: coordinate {} is a {} tile; for a {} access it must be a scalar{}", operation, axis,
             positions.to_string(), shape.to_string(),
             tile_axis < 0 ? "" : fmt::format(" or {} positions along one axis", shape[tile_axis]));
      }
      Shape along_axis;
      for (int other = 0; other < shape.rank(); ++other)
        along_axis.push_back(other == tile_axis ? shape[other] : 1);
      coordinate = reshape(coordinate, along_axis, where);
    }
    operands.push_back(coordinate);
  }
  return operands;
}

Tile emit_load(const View& view, const std::vector<Operand>& coordinates, const Shape& shape,
               std::optional<ValueId> fill, Where where) {
  Tracer& tracer = Tracer::current();
  check_tile_shape(shape, "load", where);
  std::vector<ValueId> operands =
      access_operands(tracer.info(view, where), coordinates, shape, "load", where);
  if (fill) operands.push_back(*fill);
  return tracer.tile(tracer.emit(
      "tile.load", operands, {view.dtype(), shape}, where,
      fmt::format("operandSegmentSizes = array<i32: 1, {}, {}>", coordinates.size(), fill ? 1 : 0)));
}

}  // namespace

DType View::dtype() const {
  const Tracer& tracer = Tracer::current();
  return tracer.type(tracer.info(*this, Where::current()).value).dtype;
}

int View::rank() const {
  return static_cast<int>(Tracer::current().info(*this, Where::current()).extents.size());
}

Index View::extent(int axis, Where where) const {
  Tracer& tracer = Tracer::current();
  const ValueId extent = tracer.info(*this, where).extents[checked_axis(axis, rank(), "extent", where)];
  return tracer.tile(cast(extent, tracer.index_type(), where));
}

std::optional<std::int64_t> View::constant_extent(int axis, Where where) const {
  const Tracer& tracer = Tracer::current();
  return tracer.value(tracer.info(*this, where).extents[checked_axis(axis, rank(), "extent", where)])
      .constant;
}

Tile View::load(const std::vector<Operand>& coordinates, const Shape& shape, Where where) const {
  return emit_load(*this, coordinates, shape, std::nullopt, where);
}

Tile View::load(const std::vector<Operand>& coordinates, const Shape& shape, const Operand& fill) const {
  const ValueId value = value_as(fill, dtype());
  const Type type = Tracer::current().type(value);
  if (!type.is_scalar())
    fail(fill.where(), "load: the fill must be a scalar, not a {} tile", type.describe());
  return emit_load(*this, coordinates, shape, value, fill.where());
}

void View::store(const std::vector<Operand>& coordinates, const Tile& tile, Where where) const {
  Tracer& tracer = Tracer::current();
  const ValueId value = tracer.use(tile, where);
  const Type type = tracer.type(value);
  if (type.dtype != dtype()) {
    fail(where, "store: the tile is {} and the view is {}; convert it with `.to(view.dtype())`",
         name_of(type.dtype), name_of(dtype()));
  }
  const ViewInfo& view = tracer.info(*this, where);
  std::vector<ValueId> operands = access_operands(view, coordinates, type.shape, "store", where);
  operands.insert(operands.begin(), value);
  tracer.mark_written(view.parameter);
  tracer.emit_effect("tile.store", operands, where);
}

}  // namespace tilewright
