// The rules of the `tile_gpu` operations that their types alone do not state.
#include "compiler/gpu/ir/dialect.h"

namespace tilewright::compiler::gpu {
namespace {

LogicalResult verify_fits(Operation* op, RankedTensorType tile, BufferType buffer,
                          std::optional<ArrayRef<int64_t>> corner = {}) {
  const RankedTensorType array = buffer.getArray();
  SmallVector<int64_t> end(tile.getShape());
  for (const auto [last, first] : llvm::zip(end, corner.value_or(ArrayRef<int64_t>()))) last += first;
  if (tile.getElementType() == array.getElementType() &&
      llvm::all_of_zip(end, array.getShape(), std::less_equal<>())) {
    return success();
  }
  return op->emitOpError("has a tile that does not fit its buffer");
}

}  // namespace

LogicalResult BufferType::verify(function_ref<InFlightDiagnostic()> error, RankedTensorType array, int minor,
                                 int swizzle, int chunk) {
  if (chunk != 8 && chunk != 16) return error() << "a buffer's chunks have 8 or 16 bytes";
  if (minor < 0 || minor >= array.getRank())
    return error() << "a buffer's minor axis must be one of its axes";
  if (swizzle == 0) return success();
  if (!llvm::is_contained({32, 64, 128}, swizzle) || array.getRank() != 2 ||
      array.getDimSize(minor) * tile::element_bytes(array) % swizzle != 0) {
    return error() << "a swizzled buffer has two axes, and whole panels of 32, 64 or 128 bytes";
  }
  return success();
}

LogicalResult WarpSpecialiseOp::verify() {
  if (getPartitions().empty() || getWarps().size() != getPartitions().size()) {
    return emitOpError("needs at least one partition, and a number of warps for each");
  }
  return success();
}

LogicalResult WriteOp::verify() {
  return verify_fits(*this, getSource().getType(), getBuffer().getType(), getCorner());
}

LogicalResult ReadOp::verify() {
  const BufferType buffer = getBuffer().getType();
  const RankedTensorType array = buffer.getArray();
  const bool row_major = buffer.getSwizzle() == 0 && buffer.getMinor() == array.getRank() - 1;
  const bool reshapes = row_major && array.getNumElements() == getType().getNumElements();
  return verify_fits(*this, reshapes ? getType().clone(array.getShape()) : getType(), buffer, getCorner());
}

LogicalResult MmaOp::verify() {
  for (const int side : {0, 1}) {
    const RankedTensorType array = array_of(getOperand(side));
    const int axis = getDepthAxes()[side];
    if (array.getRank() != 2 || getType().getRank() != 2 || axis < 0 || axis > 1 ||
        std::cmp_less(array.getDimSize(axis), getDepth()) ||
        array.getDimSize(1 - axis) < getType().getDimSize(side)) {
      return emitOpError("has an operand that is smaller than the product needs");
    }
  }
  return success();
}

LogicalResult CopyInOp::verify() {
  if (failed(verify_fits(*this, cast<RankedTensorType>(getTile()), getBuffer().getType()))) return failure();
  return elements().verify(*this);
}

LogicalResult CopyOutOp::verify() {
  if (failed(verify_fits(*this, cast<RankedTensorType>(getTile()), getBuffer().getType()))) return failure();
  return tile::Elements{getView(), getCoordinates(), nullptr, getTile()}.verify(*this);
}

}  // namespace tilewright::compiler::gpu
