#include "compiler/nvidia/register_pressure.h"

namespace tilewright::compiler::nvidia {
namespace {

/// When each operation starts and ends, in the order of the text.
struct Times {
  explicit Times(Operation* root) {
    root->walk([&, now = 0](Operation* op, const WalkStage& stage) mutable {
      if (stage.isBeforeAllRegions()) start[op] = ++now;
      if (stage.isAfterAllRegions()) end[op] = now;
    });
  }

  /// A use in a loop keeps a value to the loop's end.
  int last_use(Value value) const {
    int last = 0;
    for (Operation* user : value.getUsers()) {
      if (isa<gpu::AwaitOp, gpu::AddProductOp>(user)) continue;  // `overlapped` counts what is in flight.
      last = std::max(last, start.at(user));
      for (Operation* op = user; op->getParentRegion() != value.getParentRegion();) {
        op = op->getParentOp();
        if (isa<LoopLikeOpInterface>(op)) last = std::max(last, end.at(op) + 1);
      }
    }
    return last;
  }

  DenseMap<Operation*, int> start, end;
};

/// What a loop, a branch or a transpose passes `use` on as.
SmallVector<Value, 2> carried_on(OpOperand& use) {
  if (auto transpose = dyn_cast<tile::TransposeOp>(use.getOwner())) return {transpose.getResult()};
  Operation* parent = use.getOwner()->getParentOp();
  if (!use.getOwner()->hasTrait<OpTrait::IsTerminator>()) return {};
  const OpResult result = parent->getResult(use.getOperandNumber());
  auto loop = dyn_cast<LoopLikeOpInterface>(parent);
  return loop ? SmallVector<Value, 2>{result, loop.getTiedLoopRegionIterArg(result)}
              : SmallVector<Value, 2>{result};
}

}  // namespace

SumRegisters count_sum_registers(gpu::WarpSpecialiseOp specialisation,
                                 function_ref<std::optional<WgmmaPlan>(gpu::MmaOp)> plan_of) {
  SmallVector<std::pair<gpu::MmaOp, WgmmaPlan>> dots;
  llvm::MapVector<Value, int64_t> sums;
  specialisation.walk([&](gpu::MmaOp mma) {
    const std::optional<WgmmaPlan> plan = plan_of(mma);
    if (!plan) return;
    dots.emplace_back(mma, *plan);
    sums[mma] = plan->accumulators();
  });
  const Times times(specialisation);
  std::map<int, int64_t> changes;  // In the registers that are kept, from each time on.
  for (std::ptrdiff_t next = 0; next < std::ssize(sums); ++next) {
    auto [sum, registers] = sums.begin()[next];
    for (OpOperand& use : sum.getUses()) {
      for (const Value later : carried_on(use)) sums.insert({later, registers});
    }
    Operation* definition = sum.getDefiningOp();
    const int first = 1 + (definition != nullptr ? times.end.at(definition)
                                                 : times.start.at(sum.getParentBlock()->getParentOp()));
    changes[first] += registers;
    changes[std::max(times.last_use(sum), first)] -= registers;
  }

  SumRegisters count;
  int64_t kept = 0;
  auto change = changes.begin();
  for (auto [mma, plan] : dots) {
    for (; change != changes.end() && change->first <= times.start.at(mma); ++change) kept += change->second;
    const bool overlaps =
        plan.flight() == gpu::Flight::apart && mma.getAccumulator().getDefiningOp<gpu::MmaOp>();
    count.peak = std::max(count.peak, kept + plan.registers());
    count.overlapped =
        std::max(count.overlapped, kept + plan.registers() + (overlaps ? plan.accumulators() : 0));
    count.has_one_sum = count.has_one_sum && kept == 0;
  }
  if (dots.size() == 1 && tile::is_tile(dots[0].first.getLeft()))
    count.lone_operand = count_of(gpu::layout_of(dots[0].first.getLeft()).registers()) / 2;
  return count;
}

}  // namespace tilewright::compiler::nvidia
