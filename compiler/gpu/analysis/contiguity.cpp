#include "compiler/gpu/analysis/contiguity.h"

#include "compiler/gpu/layout.h"

namespace tilewright::compiler::gpu {

std::optional<Counting> counting_along(const IntegerFacts& facts, Value offsets, int axis) {
  constexpr int64_t useful_run = 4;
  if (tile::shape_of(offsets)[axis] == 1) return std::nullopt;
  if (facts.of(offsets).axes[axis].counting >= useful_run) return Counting{};
  Operation* op = offsets.getDefiningOp();
  if (op == nullptr) {
    auto loop = cast<LoopLikeOpInterface>(offsets.getParentBlock()->getParentOp());
    return counting_along(facts, loop.getTiedLoopInit(cast<BlockArgument>(offsets))->get(), axis);
  }
  if (isa<tile::BroadcastOp, tile::CastOp, tile::AssumeMultipleOp>(op)) {
    const bool is_integer = getElementTypeOrSelf(op->getOperand(0)).isInteger();
    return is_integer ? counting_along(facts, op->getOperand(0), axis) : std::nullopt;
  }
  if (auto reshape = dyn_cast<tile::ReshapeOp>(op)) {
    const std::optional<int> kept =
        kept_axis(tile::shape_of(offsets), axis, tile::shape_of(reshape.getSource()));
    return kept ? counting_along(facts, reshape.getSource(), *kept) : std::nullopt;
  }
  if (auto transpose = dyn_cast<tile::TransposeOp>(op)) {
    const ArrayRef<int> axes = transpose.getAxes();
    return counting_along(facts, transpose.getSource(),
                          axis == axes[0]   ? axes[1]
                          : axis == axes[1] ? axes[0]
                                            : axis);
  }
  if (!isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::RemSIOp, arith::MinSIOp>(op))
    return std::nullopt;
  for (int side = 0; side < (op->hasTrait<OpTrait::IsCommutative>() ? 2 : 1); ++side) {
    const Value other = op->getOperand(1 - side);
    if (facts.of(other).axes[axis].equal < useful_run) continue;
    const std::optional<Counting> counting = counting_along(facts, op->getOperand(side), axis);
    if (!counting || !isa<arith::MulIOp>(op)) return counting;
    auto splat = other.getDefiningOp<tile::SplatOp>();
    const Value stride = splat ? splat.getSource() : Value();
    return stride && !getConstantIntValue(stride) && !counting->stride ? std::optional(Counting{stride})
                                                                       : std::nullopt;
  }
  return std::nullopt;
}

}  // namespace tilewright::compiler::gpu
