// The rules of the `tile` operations that their types alone do not state.
#include "compiler/tile/dialect.h"

namespace tilewright::compiler::tile {

namespace {

LogicalResult verify_combining(Operation* op, unsigned axis, bool reduces) {
  if (op->getNumOperands() == 0 || op->getNumResults() != op->getNumOperands()) {
    return op->emitOpError("needs one result for each of its sources, and at least one");
  }
  const ArrayRef<int64_t> from = shape_of(op->getOperand(0));
  if (axis >= from.size()) return op->emitOpError("has no axis ") << axis;
  SmallVector<int64_t> to(from);
  if (reduces) to[axis] = 1;
  SmallVector<Type> scalars;
  for (const auto [source, result] : llvm::zip(op->getOperands(), op->getResults())) {
    scalars.push_back(getElementTypeOrSelf(source));
    if (shape_of(source) != from || shape_of(result) != ArrayRef(to) ||
        getElementTypeOrSelf(result) != scalars.back()) {
      return op->emitOpError("has sources or results of the wrong shape or type");
    }
  }
  SmallVector<Type> pairs = scalars;
  pairs.append(scalars);
  func::FuncOp combiner = combiner_of(op);
  if (!combiner || combiner.getFunctionType() != FunctionType::get(op->getContext(), pairs, scalars)) {
    return op->emitOpError("needs a combiner from two of each element type to one");
  }
  return success();
}

/// Whether two shapes are the same but for one axis, which both have.
bool match_off_axis(ArrayRef<int64_t> a, ArrayRef<int64_t> b, unsigned axis) {
  return a.size() == b.size() && axis < a.size() && a.take_front(axis) == b.take_front(axis) &&
         a.drop_front(axis + 1) == b.drop_front(axis + 1);
}

}  // namespace

LogicalResult Elements::verify(Operation* op) const {
  const auto array = cast<ViewType>(view.getType());
  if (!view.getDefiningOp<ViewOp>()) return op->emitOpError("needs a view made directly by tile.view");
  if (!by_offsets() && std::ssize(coordinates) != array.getRank()) {
    return op->emitOpError("expected ") << array.getRank() << " coordinates, got " << coordinates.size();
  }
  if (getElementTypeOrSelf(type) != array.getElementType()) {
    return op->emitOpError("expected elements of ") << array.getElementType() << ", got " << type;
  }
  const auto tile = dyn_cast<RankedTensorType>(type);
  const int64_t rank = tile ? tile.getRank() : 0;
  if (by_offsets()) {
    const ArrayRef<int64_t> shape = tile ? tile.getShape() : ArrayRef<int64_t>();
    if (shape_of(coordinates[0]) == shape && (!mask || shape_of(mask) == shape)) return success();
    return op->emitOpError("needs offsets and a mask of its own shape");
  }
  if (mask) return op->emitOpError("takes a mask only with offsets");
  if (rank > array.getRank()) return op->emitOpError("has a tile of higher rank than its view");
  for (const auto [axis, coordinate] : llvm::enumerate(coordinates)) {
    if (!is_tile(coordinate)) continue;
    const int64_t tile_axis = static_cast<int64_t>(axis) - (array.getRank() - rank);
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
  return elements().verify(*this);
}

LogicalResult StoreOp::verify() { return elements().verify(*this); }

LogicalResult AtomicOp::verify() {
  if (getExpected() && (getKind() != Atomic::exchange || getExpected().getType() != getType())) {
    return emitOpError("takes expected values only for an exchange, and of its own type");
  }
  if (element_bytes(getType()) == 2 && getKind() != Atomic::add)
    return emitOpError("can only add 16-bit floats");
  if (getKind() > Atomic::exchange && getType().getElementType().isFloat())
    return emitOpError("takes only integers");
  return elements().verify(*this);
}

LogicalResult WhileOp::verifyRegions() {
  if (getBody()->empty() || !isa<YieldOp>(getBody()->back())) return emitOpError("must end with tile.yield");
  if (getYieldedValuesMutable()->size() != getNumResults())
    return emitOpError("must yield each value that it carries");
  return success();
}

LogicalResult BitcastOp::verify() {
  if (getElementTypeOrSelf(getSource()).getIntOrFloatBitWidth() !=
      getElementTypeOrSelf(getType()).getIntOrFloatBitWidth()) {
    return emitOpError("must keep the number of bits");
  }
  return success();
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
  const ArrayRef<int> axes = getAxes();
  if (axes[0] < 0 || axes[0] >= axes[1] || axes[1] >= std::ssize(shape)) {
    return emitOpError("needs two of its axes, in ascending order");
  }
  std::swap(shape[axes[0]], shape[axes[1]]);
  if (ArrayRef(shape) != shape_of(getResult())) return emitOpError("must swap the extents of its axes");
  return success();
}

LogicalResult SliceOp::verify() {
  const ArrayRef<int64_t> from = shape_of(getSource());
  const auto begin = static_cast<int64_t>(getBegin());
  if (!match_off_axis(from, shape_of(getResult()), getAxis()) || begin < 0 ||
      begin > from[getAxis()] - getType().getDimSize(getAxis())) {
    return emitOpError("must give a part of one axis");
  }
  return success();
}

LogicalResult ConcatenateOp::verify() {
  int64_t total = 0;
  for (const Value part : getParts()) {
    if (!match_off_axis(shape_of(part), shape_of(getResult()), getAxis()))
      return emitOpError("has parts that differ off its axis");
    total += shape_of(part)[getAxis()];
  }
  if (total == 0 || total != getType().getDimSize(getAxis()))
    return emitOpError("must be as long as its parts together");
  return success();
}

LogicalResult ReduceOp::verify() { return verify_combining(*this, getAxis(), /*reduces=*/true); }

LogicalResult ScanOp::verify() { return verify_combining(*this, getAxis(), /*reduces=*/false); }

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
  const bool paired = a == b || (a.isFloat(8) && b.isFloat(8) && is_fnuz(a) == is_fnuz(b));
  if (!paired || !(a.isInteger(8) ? floating == (getScale() != nullptr) : floating && a.isFloat())) {
    return emitOpError("must take like floats to f32, or i8 to i32, or i8 with a scale to f32");
  }
  if (getScale() && getScale().getType() != getType())
    return emitOpError("needs a scale of the result's type");
  return success();
}

}  // namespace tilewright::compiler::tile
