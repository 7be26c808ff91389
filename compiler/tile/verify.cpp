// The rules of the `tile` operations that their types alone do not state.
#include "compiler/tile/dialect.h"

namespace tilewright::compiler::tile {

LogicalResult verify_access(Operation* op, Value view, ValueRange coordinates, Type accessed) {
  const auto type = cast<ViewType>(view.getType());
  if (!view.getDefiningOp<ViewOp>()) return op->emitOpError("needs a view made directly by tile.view");
  if (std::ssize(coordinates) != type.getRank()) {
    return op->emitOpError("expected ") << type.getRank() << " coordinates, got " << coordinates.size();
  }
  if (getElementTypeOrSelf(accessed) != type.getElementType()) {
    return op->emitOpError("expected elements of ") << type.getElementType() << ", got " << accessed;
  }
  const auto tile = dyn_cast<RankedTensorType>(accessed);
  const int64_t rank = tile ? tile.getRank() : 0;
  if (rank > type.getRank()) return op->emitOpError("has a tile of higher rank than its view");
  for (const auto [axis, coordinate] : llvm::enumerate(coordinates)) {
    if (!is_tile(coordinate)) continue;
    const int64_t tile_axis = static_cast<int64_t>(axis) - (type.getRank() - rank);
    SmallVector<int64_t> expected(rank, 1);
    if (tile_axis >= 0) expected[tile_axis] = tile.getDimSize(tile_axis);
    if (tile_axis < 0 || shape_of(coordinate) != ArrayRef(expected)) {
      return op->emitOpError("coordinate ") << axis << " must be a scalar, or a tile along that axis only";
    }
  }
  return success();
}

LogicalResult ViewOp::verify() {
  if (std::ssize(getExtents()) != getType().getRank()) {
    return emitOpError("expected ") << getType().getRank() << " extents, got " << getExtents().size();
  }
  if (!llvm::all_equal(getStrides().getTypes())) return emitOpError("has strides of different types");
  return success();
}

LogicalResult LoadOp::verify() {
  if (getFill() && getFill().getType() != getElementTypeOrSelf(getType())) {
    return emitOpError("has a fill of another type than its elements");
  }
  return verify_access(*this, getView(), getCoordinates(), getType());
}

LogicalResult StoreOp::verify() {
  return verify_access(*this, getView(), getCoordinates(), getValue().getType());
}

LogicalResult ItemOp::verify() {
  if (getSource().getType().getNumElements() != 1) return emitOpError("needs a tile of one element");
  return success();
}

LogicalResult BroadcastOp::verify() {
  const ArrayRef<int64_t> from = shape_of(getSource());
  const ArrayRef<int64_t> to = shape_of(getResult());
  const auto fits = [](int64_t source, int64_t result) { return source == 1 || source == result; };
  if (!llvm::all_of_zip(from, to, fits)) return emitOpError("can only repeat axes of extent 1");
  return success();
}

LogicalResult ReshapeOp::verify() {
  if (getSource().getType().getNumElements() != getType().getNumElements()) {
    return emitOpError("must keep the number of elements");
  }
  return success();
}

LogicalResult TransposeOp::verify() {
  SmallVector<int64_t> shape(shape_of(getSource()));
  if (shape.size() < 2) return emitOpError("needs two axes");
  std::swap(shape.end()[-2], shape.end()[-1]);
  if (ArrayRef(shape) != shape_of(getResult())) return emitOpError("must swap the last two extents");
  return success();
}

LogicalResult ReduceOp::verify() {
  SmallVector<int64_t> shape(shape_of(getSource()));
  if (getAxis() >= shape.size()) return emitOpError("has no axis ") << getAxis();
  shape[getAxis()] = 1;
  if (ArrayRef(shape) != shape_of(getResult())) return emitOpError("must leave its axis with extent 1");
  return success();
}

LogicalResult DotOp::verify() {
  const ArrayRef<int64_t> left = shape_of(getLeft());
  const ArrayRef<int64_t> right = shape_of(getRight());
  if (left.size() != 2 || right.size() != 2 || left[1] != right[0] ||
      shape_of(getResult()) != ArrayRef<int64_t>{left[0], right[1]}) {
    return emitOpError("must take MxK and KxN tiles to an MxN tile");
  }
  const Type a = getElementTypeOrSelf(getLeft());
  const Type b = getElementTypeOrSelf(getRight());
  const bool floating = getType().getElementType().isF32();
  const bool paired = a == b || (a.isFloat(8) && b.isFloat(8));
  if (!paired || (floating ? !a.isFloat() : !a.isInteger(8))) {
    return emitOpError("must take like floats to f32, or i8 to i32");
  }
  if (getScale() && getScale().getType() != getType())
    return emitOpError("needs a scale of the result's type");
  return success();
}

}  // namespace tilewright::compiler::tile
