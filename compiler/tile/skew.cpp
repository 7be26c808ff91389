// Puts part of a loop's body off by one step.
//
//   for n = 0 to end:          if 0 < end:
//     x = early(n)               x = early(0)
//     late(x)                    for n = 1 to end:
//                                  late(x); x = early(n)
//                                late(x)
#include "compiler/tile/passes.h"

namespace tilewright::compiler::tile {

SkewedLoop skew(scf::ForOp loop, const llvm::SetVector<Operation*>& late, Operation* place) {
  Block& body = *loop.getBody();
  const auto is_late = [&](Value value) { return late.contains(value.getDefiningOp()); };
  // The new loop carries what the old one did, but for the late results, and what the late part takes.
  llvm::SetVector<Value> carried;
  for (const Value value : loop.getYieldedValues()) {
    if (!is_late(value)) carried.insert(value);
  }
  for (Operation* op : late) {
    for (Value value : op->getOperands()) {
      if (value.getParentBlock() == &body && !is_late(value)) carried.insert(value);
    }
  }
  const auto mapped = [](auto values, const IRMapping& mapping) {
    return llvm::map_to_vector(values, [&](Value value) { return mapping.lookupOrDefault(value); });
  };

  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  const auto finish_step = [&](ValueRange state, IRMapping& copies) {
    IRMapping mapping;
    mapping.map(carried, state);
    for (Operation& op : body) {
      if (late.contains(&op)) copies.map(&op, builder.clone(op, mapping));
    }
    return mapped(loop.getYieldedValues(), mapping);
  };
  const auto start_step = [&](Value position, ValueRange arguments, IRMapping& copies) {
    copies.map(loop.getInductionVar(), position);
    copies.map(loop.getRegionIterArgs(), arguments);
    for (Operation& op : body.without_terminator()) {
      if (!late.contains(&op)) builder.clone(op, copies);
    }
    return mapped(carried.getArrayRef(), copies);
  };

  SkewedLoop skewed;
  const Value runs =
      arith::CmpIOp::create(builder, arith::CmpIPredicate::slt, loop.getLowerBound(), loop.getUpperBound());
  auto guard =
      scf::IfOp::create(builder, loop.getResultTypes(), runs, /*addThenBlock=*/true, /*addElseBlock=*/true);
  builder.setInsertionPointToEnd(guard.elseBlock());
  scf::YieldOp::create(builder, loop.getInitArgs());

  builder.setInsertionPointToEnd(guard.thenBlock());
  const SmallVector<Value> initial = start_step(loop.getLowerBound(), loop.getInitArgs(), skewed.before);
  const Value second = arith::AddIOp::create(builder, loop.getLowerBound(), loop.getStep());
  auto rest = scf::ForOp::create(builder, second, loop.getUpperBound(), loop.getStep(), initial,
                                 [](OpBuilder&, Location, Value, ValueRange) {});
  rest->setDiscardableAttrs(loop->getDiscardableAttrDictionary());
  scf::YieldOp::create(builder, finish_step(rest.getResults(), skewed.after));

  builder.setInsertionPointToEnd(rest.getBody());
  const SmallVector<Value> finished = finish_step(rest.getRegionIterArgs(), skewed.step);
  scf::YieldOp::create(builder, start_step(rest.getInductionVar(), finished, skewed.step));
  while (late.contains(place)) place = place->getPrevNode();
  for (Operation& op : llvm::reverse(body)) {
    if (late.contains(&op)) skewed.step.lookup(&op)->moveAfter(skewed.step.lookup(place));
  }
  loop->replaceAllUsesWith(guard.getResults());
  return skewed;
}

}  // namespace tilewright::compiler::tile
