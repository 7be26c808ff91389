// Patterns that bring loads and stores to the forms in which later passes can see how they meet memory.
#include "compiler/tile/passes.h"

namespace tilewright::compiler::tile {
namespace {

/// A tile with two long axes becomes a matrix, of a view whose other axes come first.
///
///   load(x[rows, head, 0]) : 64x1x128       reshape(load(x with its first axes swapped [head, rows, 0]) :
///   64x128)
template <typename AccessOp>
LogicalResult squeeze(AccessOp op, PatternRewriter& rewriter) {
  const Elements elements = op.elements();
  const auto type = dyn_cast<RankedTensorType>(elements.type);
  if (!type || type.getRank() < 3 || elements.by_offsets()) return failure();
  const auto leading = static_cast<int>(elements.coordinates.size() - type.getRank());
  SmallVector<int> order = llvm::to_vector(llvm::seq(leading)), kept;
  SmallVector<int64_t> shape;
  for (int axis = 0; axis < type.getRank(); ++axis) {
    const bool is_long = type.getDimSize(axis) > 1;
    if (!is_long && is_tile(elements.coordinates[leading + axis])) return failure();
    (is_long ? kept : order).push_back(leading + axis);
    if (is_long) shape.push_back(type.getDimSize(axis));
  }
  if (kept.size() != 2) return failure();
  order.append(kept);
  const auto in_order = [&](ValueRange all) {
    return llvm::map_to_vector(order, [&](int axis) { return all[axis]; });
  };

  ImplicitLocOpBuilder builder(op.getLoc(), rewriter);
  SmallVector<Value> coordinates = in_order(elements.coordinates);
  for (const int axis : {0, 1}) {
    Value& positions = coordinates.end()[axis - 2];
    if (!is_tile(positions)) continue;
    positions = ReshapeOp::create(
        builder, tile_type(positions).clone({axis == 0 ? shape[0] : 1, axis == 0 ? 1 : shape[1]}), positions);
  }
  auto view = elements.view.getDefiningOp<ViewOp>();
  builder.setInsertionPointAfter(view);
  const Value permuted = ViewOp::create(builder, view.getType(), view.getBase(), in_order(view.getExtents()),
                                        in_order(view.getStrides()));
  builder.setInsertionPoint(op);
  if constexpr (std::is_same_v<AccessOp, LoadOp>) {
    rewriter.replaceOpWithNewOp<ReshapeOp>(
        op, type, LoadOp::create(builder, type.clone(shape), permuted, coordinates, Value(), op.getFill()));
  } else {
    rewriter.replaceOpWithNewOp<StoreOp>(op, ReshapeOp::create(builder, type.clone(shape), op.getValue()),
                                         permuted, coordinates, Value());
  }
  return success();
}

/// Pointers that all move by one amount are carried as that amount, and not one by one.
///
///   for (p = first):                for (moved = 0):
///     load(p)                         load(first + moved)
///     p += step                       moved += step
LogicalResult carry_scalar(scf::ForOp loop, PatternRewriter& rewriter) {
  for (BlockArgument carried : loop.getRegionIterArgs()) {
    OpOperand& yielded = *loop.getTiedLoopYieldedValue(carried);
    Operation* move = yielded.get().getDefiningOp();
    if (!is_tile(carried) || !isa_and_present<arith::AddIOp, arith::SubIOp>(move)) continue;
    const int side = isa<arith::AddIOp>(move) && move->getOperand(1) == carried ? 1 : 0;
    auto step = move->getOperand(1 - side).getDefiningOp<SplatOp>();
    if (move->getOperand(side) != carried || !step) continue;

    ImplicitLocOpBuilder builder(loop.getLoc(), rewriter);
    OpOperand& initial = *loop.getTiedLoopInit(carried);
    const Value first = initial.get();
    const Type scalar = step.getSource().getType();
    const auto narrow = [&](Value value) {
      const SmallVector<OpOperand*> uses(llvm::make_pointer_range(value.getUses()));
      value.setType(scalar);
      builder.setInsertionPointAfterValue(value);
      const Value whole =
          arith::AddIOp::create(builder, first, SplatOp::create(builder, first.getType(), value));
      for (OpOperand* use : uses) rewriter.modifyOpInPlace(use->getOwner(), [&] { use->set(whole); });
    };
    rewriter.modifyOpInPlace(loop, [&] {
      initial.set(arith::ConstantOp::create(builder, builder.getZeroAttr(scalar)));
      narrow(carried);
      narrow(loop.getTiedLoopResult(carried));
      builder.setInsertionPoint(yielded.getOwner());
      yielded.set(isa<arith::AddIOp>(move) ? Value(arith::AddIOp::create(builder, carried, step.getSource()))
                                           : arith::SubIOp::create(builder, carried, step.getSource()));
    });
    return success();
  }
  return failure();
}

}  // namespace

void add_access_patterns(RewritePatternSet& patterns) {
  patterns.add(squeeze<LoadOp>).add(squeeze<StoreOp>).add(carry_scalar);
}

}  // namespace tilewright::compiler::tile
