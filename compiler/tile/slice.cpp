// Dependences through structured control flow, and dead code removal that sees through carried cycles.
#include "compiler/tile/passes.h"

namespace tilewright::compiler::tile {

SmallVector<Value> control_operands(Operation* op) {
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return {loop.getLowerBound(), loop.getUpperBound(), loop.getStep()};
  if (auto loop = dyn_cast<WhileOp>(op)) return {loop.getCondition(), loop.again()};
  if (auto branch = dyn_cast<scf::IfOp>(op)) return {branch.getCondition()};
  return {};
}

SmallVector<Value> inputs_of(Value value) {
  const auto argument = dyn_cast<BlockArgument>(value);
  Operation* owner = argument ? argument.getOwner()->getParentOp() : value.getDefiningOp();
  SmallVector<Value> inputs = control_operands(owner);
  if (inputs.empty()) return argument ? inputs : SmallVector<Value>(owner->getOperands());
  auto loop = dyn_cast<LoopLikeOpInterface>(owner);
  const OpResult result = argument ? loop.getTiedLoopResult(argument) : cast<OpResult>(value);
  if (!result) return inputs;  // The induction variable.
  const unsigned index = result.getResultNumber();
  if (loop) inputs.push_back(loop.getInits()[index]);
  for (Region& region : owner->getRegions())
    inputs.push_back(region.front().getTerminator()->getOperand(index));
  return inputs;
}

bool depends_on(ValueRange values, function_ref<bool(Value)> is_source) {
  llvm::SetVector<Value> needed(values.begin(), values.end());
  for (std::size_t next = 0; next < needed.size(); ++next) {
    if (is_source(needed[next])) return true;
    needed.insert_range(inputs_of(needed[next]));
  }
  return false;
}

void keep_only(Region& region, function_ref<bool(Operation*)> is_root) {
  DenseSet<Operation*> kept;
  llvm::SetVector<Value> needed;
  const auto keep = [&](Operation* op) {
    for (; op != nullptr && kept.insert(op).second; op = op->getParentOp()) {
      needed.insert_range(control_operands(op));
    }
  };
  region.walk([&](Operation* op) {
    if (op->getNumRegions() > 0 || op->hasTrait<OpTrait::IsTerminator>() || !is_root(op)) return;
    keep(op);
    needed.insert_range(op->getOperands());
  });
  for (std::size_t next = 0; next < needed.size(); ++next) {
    const Value value = needed[next];
    keep(value.getDefiningOp());
    needed.insert_range(inputs_of(value));
  }

  SmallVector<Operation*> dead;
  region.walk<WalkOrder::PreOrder>([&](Operation* op) {
    if (!kept.contains(op) && !op->hasTrait<OpTrait::IsTerminator>()) {
      dead.push_back(op);
      return WalkResult::skip();
    }
    for (OpOperand& operand : op->getOpOperands()) {
      if (needed.contains(operand.get())) continue;
      OpBuilder builder(op);
      operand.set(ub::PoisonOp::create(builder, op->getLoc(), operand.get().getType()));
    }
    return WalkResult::advance();
  });
  for (Operation* op : llvm::reverse(dead)) op->erase();
}

}  // namespace tilewright::compiler::tile
