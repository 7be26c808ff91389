#include "compiler/gpu/analysis/value_range.h"

namespace tilewright::compiler::gpu {
namespace {

std::optional<ValueBounds> computed_bounds(Value integers, int depth) {
  if (const std::optional<int64_t> number = getConstantIntValue(integers))
    return ValueBounds{*number, *number};
  Operation* op = integers.getDefiningOp();
  if (op == nullptr || op->getNumOperands() == 0 || op->getNumRegions() > 0 || depth == 0)
    return std::nullopt;
  if (isa<tile::SplatOp, tile::BroadcastOp, tile::ReshapeOp, tile::TransposeOp>(op))
    return bounds_of(op->getOperand(0), depth);
  const Type source = getElementTypeOrSelf(op->getOperand(0));
  if (isa<tile::CastOp>(op) && source.isInteger() && !source.isInteger(1))
    return bounds_of(op->getOperand(0), depth - 1);
  if (!isa<arith::AndIOp, arith::XOrIOp, arith::AddIOp, arith::SubIOp>(op)) return std::nullopt;
  const std::optional<ValueBounds> a = bounds_of(op->getOperand(0), depth - 1),
                                   b = bounds_of(op->getOperand(1), depth - 1);
  if (isa<arith::AndIOp>(op)) {
    const auto mask = b && b->least >= 0 ? b : a;
    return mask && mask->least >= 0 ? std::optional(ValueBounds{0, mask->greatest}) : std::nullopt;
  }
  if (!a || !b) return std::nullopt;
  if (isa<arith::XOrIOp>(op)) {
    const auto ones = static_cast<int64_t>(llvm::NextPowerOf2(a->greatest | b->greatest)) - 1;
    return a->least >= 0 && b->least >= 0 ? std::optional(ValueBounds{0, ones}) : std::nullopt;
  }
  return isa<arith::AddIOp>(op) ? ValueBounds{a->least + b->least, a->greatest + b->greatest}
                                : ValueBounds{a->least - b->greatest, a->greatest - b->least};
}

}  // namespace

std::optional<ValueBounds> bounds_of(Value integers, int depth) {
  const unsigned bits = std::min(getElementTypeOrSelf(integers).getIntOrFloatBitWidth(), 16U);
  const std::optional<ValueBounds> bounds = computed_bounds(integers, depth);
  if (bounds && llvm::isIntN(bits, bounds->least) && llvm::isIntN(bits, bounds->greatest)) return bounds;
  return bits == 8 ? std::optional(ValueBounds{INT8_MIN, INT8_MAX}) : std::nullopt;
}

}  // namespace tilewright::compiler::gpu
