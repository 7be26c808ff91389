// Folds, merges and hoists, so that later passes see one form of a kernel however it was written. Above all,
// a sum and a scale join their dot, which the back ends then make with one FMA for each element.
//
//   p = dot(a, b, zeros)        next = dot(a, b, acc) scale s
//   q = mulf(p, s)
//   next = addf(acc, q)
#include <mlir/IR/Dominance.h>
#include <mlir/Transforms/CSE.h>
#include <mlir/Transforms/LoopInvariantCodeMotionUtils.h>

#include "compiler/tile/passes.h"

namespace tilewright::compiler::tile {
namespace {

/// A dot with nothing added or scaled yet, which only `user` uses and which runs as often as it does.
DotOp bare_dot(Value value, Operation* user) {
  auto dot = value.getDefiningOp<DotOp>();
  const bool bare = dot && dot->hasOneUse() && is_zero(dot.getAccumulator()) && !dot.getScale();
  return bare && dot->getBlock() == user->getBlock() ? dot : nullptr;
}

/// The same for the factor of a scale. A dot of integers has been cast to f32 by then.
DotOp scaled_dot(Value factor, Operation* user) {
  auto cast = factor.getDefiningOp<CastOp>();
  const bool widens = cast && cast->hasOneUse() && getElementTypeOrSelf(factor).isF32();
  return bare_dot(widens ? cast.getSource() : factor, user);
}

/// acc + dot(a, b) and acc + dot(a, b) * scale, with the operands of + and * either way round.
template <typename AddOp>
LogicalResult fuse_into_dot(AddOp add, PatternRewriter& rewriter) {
  for (const int side : {1, 0}) {
    const Value term = add->getOperand(side);
    DotOp dot = bare_dot(term, add);
    Value scale;
    if (auto product = term.getDefiningOp<arith::MulFOp>(); product && product->hasOneUse()) {
      for (int factor = 0; factor < 2 && !dot; ++factor) {
        dot = scaled_dot(product->getOperand(factor), add);
        scale = product->getOperand(1 - factor);
      }
    }
    if (!dot) continue;
    rewriter.replaceOp(add, DotOp::create(rewriter, dot.getLoc(), add.getType(), dot.getLeft(),
                                          dot.getRight(), add->getOperand(1 - side), scale, dot.getTf32()));
    return success();
  }
  return failure();
}

template <typename ShapeOp>
LogicalResult reshape_splat(ShapeOp op, PatternRewriter& rewriter) {
  auto splat = op.getSource().template getDefiningOp<SplatOp>();
  if (!splat) return failure();
  rewriter.replaceOpWithNewOp<SplatOp>(op, op.getType(), splat.getSource());
  return success();
}

/// Only a cast between integers is folded, since extents and coordinates are what the analyses must see.
LogicalResult cast_constant(CastOp op, PatternRewriter& rewriter) {
  const std::optional<int64_t> value = getConstantIntValue(op.getSource());
  if (!value || !op.getSource().getType().isInteger(32) || !op.getType().isInteger(64)) return failure();
  rewriter.replaceOpWithNewOp<arith::ConstantIntOp>(op, *value, 64);
  return success();
}

/// The i32 that a scalar was widened from, if any.
Value before_widening(Value value) {
  auto cast = value.getDefiningOp<CastOp>();
  return cast && value.getType().isInteger(64) && cast.getSource().getType().isInteger(32) ? cast.getSource()
                                                                                           : Value();
}

/// A divisor of a 64-bit type need not make a division slow, or hide that it counts a loop's steps.
template <typename DivideOp>
LogicalResult divide_before_widening(DivideOp op, PatternRewriter& rewriter) {
  const Value dividend = before_widening(op.getLhs());
  const int64_t divisor = getConstantIntValue(op.getRhs()).value_or(0);
  if (!dividend || divisor < 1 || !std::in_range<std::int32_t>(divisor)) return failure();
  const Value narrow = DivideOp::create(rewriter, op.getLoc(), dividend,
                                        arith::ConstantIntOp::create(rewriter, op.getLoc(), divisor, 32));
  rewriter.replaceOpWithNewOp<CastOp>(op, op.getType(), narrow);
  return success();
}

LogicalResult narrow_coordinates(LoadOp load, PatternRewriter& rewriter) {
  auto view = load.getView().getDefiningOp<ViewOp>();
  for (auto [coordinate, extent] : llvm::zip(load.getCoordinatesMutable(), view.getExtents())) {
    const Value narrow = before_widening(coordinate.get());
    if (!narrow || !extent.getType().isInteger(32)) continue;
    rewriter.modifyOpInPlace(load, [&] { coordinate.set(narrow); });
    return success();
  }
  return failure();
}

LogicalResult drop_zero_fill(LoadOp load, PatternRewriter& rewriter) {
  Value fill = load.getFill();
  if (!fill) return failure();
  if (auto conversion = fill.getDefiningOp<CastOp>()) fill = conversion.getSource();
  if (!is_zero(fill)) return failure();
  rewriter.modifyOpInPlace(load, [&] { load.getFillMutable().clear(); });
  return success();
}

LogicalResult drop_zero_advance(AdvanceOp advance, PatternRewriter& rewriter) {
  if (!isZeroInteger(advance.getBytes())) return failure();
  rewriter.replaceOp(advance, advance.getBase());
  return success();
}

/// A unit stride reaches a tile of offsets as a splat, which hides it from MLIR's folder.
LogicalResult drop_unit_factor(arith::MulIOp product, PatternRewriter& rewriter) {
  for (const int side : {0, 1}) {
    auto splat = product->getOperand(side).getDefiningOp<SplatOp>();
    if (!splat || !isOneInteger(splat.getSource())) continue;
    rewriter.replaceOp(product, product->getOperand(1 - side));
    return success();
  }
  return failure();
}

LogicalResult drop_unused_carried(WhileOp loop, PatternRewriter& rewriter) {
  for (const auto [result, argument] : llvm::zip(loop.getResults(), loop.getRegionIterArgs())) {
    if (!result.use_empty() || !argument.use_empty()) continue;
    const unsigned index = result.getResultNumber();
    SmallVector<Value> initial(loop.getInitial());
    initial.erase(initial.begin() + index);
    auto smaller = WhileOp::create(rewriter, loop.getLoc(), ValueRange(initial).getTypes(),
                                   loop.getCondition(), initial);
    rewriter.inlineRegionBefore(loop.getRegion(), smaller.getRegion(), smaller.getRegion().end());
    smaller.getBody()->getTerminator()->eraseOperand(index);
    smaller.getBody()->eraseArgument(index);
    SmallVector<Value> results(smaller.getResults());
    results.insert(results.begin() + index, loop.getInitial()[index]);
    rewriter.replaceOp(loop, results);
    return success();
  }
  return failure();
}

/// MLIR's folders make dense constants (x - x, x == x). Later passes know only `tile.splat`.
void spell_constants_as_splats(func::FuncOp kernel) {
  kernel.walk([](arith::ConstantOp constant) {
    const auto elements = dyn_cast<SplatElementsAttr>(constant.getValue());
    if (!elements) return;
    ImplicitLocOpBuilder builder(constant.getLoc(), constant);
    const Value scalar = arith::ConstantOp::create(builder, elements.getSplatValue<TypedAttr>());
    // The constant has been hoisted, perhaps out of its partition, where a tile can have no layout.
    for (OpOperand& use : llvm::make_early_inc_range(constant->getUses())) {
      builder.setInsertionPoint(use.getOwner());
      use.set(SplatOp::create(builder, constant.getType(), scalar));
    }
    constant.erase();
  });
}

/// Tiles stay where they are: one hoisted out of a loop would hold its registers all through it.
void hoist_scalars(func::FuncOp kernel) {
  kernel.walk([](LoopLikeOpInterface loop) {
    moveLoopInvariantCode(
        loop.getLoopRegions(), [&](Value value, Region*) { return loop.isDefinedOutsideOfLoop(value); },
        [](Operation* op, Region*) { return isPure(op) && llvm::none_of(op->getResults(), is_tile); },
        [&](Operation* op, Region*) { loop.moveOutOfLoop(op); });
  });
}

LogicalResult canonicalise(func::FuncOp kernel, RewritePatternSet patterns) {
  MLIRContext* context = kernel.getContext();
  // Of `arith` only the folders run: LLVM does the work of its patterns later.
  scf::ForOp::getCanonicalizationPatterns(patterns, context);
  scf::IfOp::getCanonicalizationPatterns(patterns, context);
  patterns.add(drop_unused_carried);
  if (failed(applyPatternsGreedily(kernel, std::move(patterns))))
    return kernel.emitError("folding did not settle");
  spell_constants_as_splats(kernel);
  IRRewriter rewriter(context);
  DominanceInfo dominance(kernel);
  eliminateCommonSubExpressions(rewriter, dominance, kernel);
  return success();
}

}  // namespace

LogicalResult fold_and_merge(func::FuncOp kernel) {
  return canonicalise(kernel, RewritePatternSet(kernel.getContext()));
}

LogicalResult simplify(func::FuncOp kernel) {
  keep_only(kernel.getBody(), [](Operation* op) { return !wouldOpBeTriviallyDead(op); });
  hoist_scalars(kernel);
  RewritePatternSet patterns(kernel.getContext());
  patterns.add(fuse_into_dot<arith::AddFOp>).add(fuse_into_dot<arith::AddIOp>);
  patterns.add(reshape_splat<BroadcastOp>).add(reshape_splat<ReshapeOp>).add(reshape_splat<TransposeOp>);
  patterns.add(cast_constant).add(drop_zero_fill).add(drop_unit_factor);
  patterns.add(divide_before_widening<arith::DivSIOp>).add(divide_before_widening<arith::RemSIOp>);
  patterns.add(narrow_coordinates).add(drop_zero_advance);
  add_access_patterns(patterns);
  return canonicalise(kernel, std::move(patterns));
}

}  // namespace tilewright::compiler::tile
