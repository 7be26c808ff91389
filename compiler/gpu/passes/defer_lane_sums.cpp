// A loop that keeps a running sum of rows, as a softmax does, need not add across lanes in every step. Each
// lane keeps its own part, and the shuffles come once, at the end.
//
//   for (total = 0):                            for (total = 0):
//     total = total * c + warp_reduce(x)          total = total * c + warp_reduce(x) {within_lanes}
//                                               total = sum_lanes(total)
#include "compiler/gpu/passes/passes.h"

namespace tilewright::compiler::gpu {
namespace {

bool is_plain_sum(WarpReduceOp reduce) {
  const Value source = reduce.getSources().front();
  return isa_and_present<arith::AddFOp>(tile::only_step_of(tile::combiner_of(reduce))) &&
         !layout_of(source).is_padded(tile::shape_of(source));
}

/// The sum that `term` is, and that nothing else uses.
WarpReduceOp as_sum(Value term, Block* body) {
  auto reshape = term.getDefiningOp<tile::ReshapeOp>();
  auto reduce = (reshape ? reshape.getSource() : term).getDefiningOp<WarpReduceOp>();
  return reduce && reduce->getBlock() == body && term.hasOneUse() && reduce->hasOneUse() &&
                 is_plain_sum(reduce)
             ? reduce
             : nullptr;
}

bool is_multiple_of(Value term, Value total) {
  auto product = term.getDefiningOp<arith::MulFOp>();
  return term == total || (product && term.hasOneUse() && llvm::is_contained(product->getOperands(), total));
}

/// The bits of a lane's number in which the lanes of one sum differ.
int lanes_along(WarpReduceOp reduce) {
  int64_t mask = 0, step = 1;
  const Layout layout = layout_of(reduce.getSources().front());
  for (const Digit& digit : layout.lanes()) {
    if (std::cmp_equal(digit.axis, reduce.getAxis())) mask |= (digit.size - 1) * step;
    step *= digit.size;
  }
  return static_cast<int>(mask);
}

}  // namespace

LogicalResult defer_lane_sums(func::FuncOp kernel) {
  kernel.walk([](scf::ForOp loop) {
    for (auto [total, initial, next, result] : llvm::zip(loop.getRegionIterArgs(), loop.getInitArgs(),
                                                         loop.getYieldedValues(), loop.getResults())) {
      auto add = next.getDefiningOp<arith::AddFOp>();
      if (!add || !add->hasOneUse() || !total.hasOneUse() || !tile::is_zero(initial)) continue;
      const int side = is_multiple_of(add.getLhs(), total) ? 0 : 1;
      WarpReduceOp reduce = as_sum(add->getOperand(1 - side), loop.getBody());
      if (!reduce || !is_multiple_of(add->getOperand(side), total) || lanes_along(reduce) == 0) continue;
      reduce.setWithinLanes(true);
      OpBuilder builder(loop.getContext());
      builder.setInsertionPointAfter(loop);
      auto sum = SumLanesOp::create(builder, reduce.getLoc(), result.getType(), result, lanes_along(reduce));
      result.replaceAllUsesExcept(sum, sum);
    }
  });
  return success();
}

}  // namespace tilewright::compiler::gpu
