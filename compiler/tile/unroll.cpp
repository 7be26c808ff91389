// Unrolls the loops that ask for it, which lets one step's dot overlap the next. The unrolled loop takes as
// many whole groups of steps as fit, and the original loop takes the rest.
//
//   for k = 0 to n {unroll = 2}:      for k = 0 to n / 2 * 2 step 2:
//     body(k)                           body(k)
//                                       body(k + 1)
//                                     for k = n / 2 * 2 to n:
//                                       body(k)
#include "compiler/report.h"
#include "compiler/tile/passes.h"

namespace tilewright::compiler::tile {
namespace {

/// Appends `count` copies of the loop's body, the first for the step at `position`.
SmallVector<Value> copy_steps(ImplicitLocOpBuilder& builder, scf::ForOp loop, Value position,
                              SmallVector<Value> carried, int64_t count) {
  for (int64_t step = 0; step < count; ++step) {
    if (step > 0) position = builder.createOrFold<arith::AddIOp>(position, loop.getStep());
    IRMapping mapping;
    mapping.map(loop.getInductionVar(), position);
    mapping.map(loop.getRegionIterArgs(), carried);
    for (Operation& op : loop.getBody()->without_terminator()) builder.clone(op, mapping);
    carried =
        llvm::map_to_vector(loop.getYieldedValues(), [&](Value v) { return mapping.lookupOrDefault(v); });
  }
  return carried;
}

void unroll(scf::ForOp loop, int64_t factor) {
  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  const auto number = [&](int64_t value) -> Value {
    return arith::ConstantIntOp::create(builder, loop.getStep().getType(), value);
  };
  const Value start = loop.getLowerBound();
  const Value steps = count_steps(builder, loop);

  if (const std::optional<int64_t> known = getConstantIntValue(steps); known && *known <= factor) {
    loop.replaceAllUsesWith(copy_steps(builder, loop, start, loop.getInitArgs(), *known));
    loop.erase();
    return;
  }
  const Value stride = builder.createOrFold<arith::MulIOp>(loop.getStep(), number(factor));
  const Value groups = builder.createOrFold<arith::DivUIOp>(steps, number(factor));
  const Value split =
      builder.createOrFold<arith::AddIOp>(start, builder.createOrFold<arith::MulIOp>(groups, stride));
  auto unrolled =
      scf::ForOp::create(builder, start, split, stride, loop.getInitArgs(),
                         [&](OpBuilder& nested, Location location, Value position, ValueRange carried) {
                           ImplicitLocOpBuilder body(location, nested);
                           scf::YieldOp::create(body, copy_steps(body, loop, position, carried, factor));
                         });
  loop.setLowerBound(split);
  loop.getInitArgsMutable().assign(unrolled.getResults());
}

}  // namespace

Value count_steps(ImplicitLocOpBuilder& builder, scf::ForOp loop) {
  const Value start = loop.getLowerBound();
  if (const std::optional<llvm::APInt> steps = loop.getStaticTripCount())
    return arith::ConstantIntOp::create(builder, start.getType(),
                                        static_cast<int64_t>(steps->getZExtValue()));
  const Value one = arith::ConstantIntOp::create(builder, start.getType(), 1);
  const Value length = builder.createOrFold<arith::SubIOp>(
      builder.createOrFold<arith::MaxSIOp>(loop.getUpperBound(), start), start);
  return builder.createOrFold<arith::DivUIOp>(
      builder.createOrFold<arith::AddIOp>(length, builder.createOrFold<arith::SubIOp>(loop.getStep(), one)),
      loop.getStep());
}

LogicalResult unroll_loops(func::FuncOp kernel) {
  constexpr int64_t max_operations = 100'000;
  const WalkResult result = kernel.walk([&](scf::ForOp loop) {
    const auto factor = dyn_cast_or_null<IntegerAttr>(loop->removeAttr(unroll_attribute));
    if (!factor || factor.getInt() < 2) return WalkResult::advance();
    int64_t operations = 0;
    loop.walk([&](Operation*) { ++operations; });
    if (operations * factor.getInt() > max_operations) {
      refuse(loop, Status::too_large)
          << "unrolling this loop " << factor.getInt() << " times would make over " << max_operations
          << " operations. Use a smaller factor.";
      return WalkResult::interrupt();
    }
    unroll(loop, factor.getInt());
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

}  // namespace tilewright::compiler::tile
