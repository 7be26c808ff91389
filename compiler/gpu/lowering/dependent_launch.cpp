// Programmatic dependent launch: a kernel waits for the one before it, and lets the next start early.
//
// A kernel with no constant argument launches its dependents only after its own wait, so that what was
// written before the two is constant to the next. If its first producer runs ahead, it does so later still.
// The next kernel's early fetches then queue behind its own and keep the memory busy while it ends, where at
// its start they would only delay it.
#include "compiler/gpu/analysis/memory_use.h"
#include "compiler/gpu/lowering/lowering.h"

namespace tilewright::compiler::gpu {
namespace {

bool has_constant_argument(func::FuncOp kernel) {
  return llvm::any_of(llvm::seq(kernel.getNumArguments()), [&](unsigned index) {
    return kernel.getArgAttr(index, tile::constant_attribute) != nullptr;
  });
}

bool reads_only_constants(Region& partition) {
  const auto check = [](Operation* op) {
    const bool varies = isa<tile::LoadOp, CopyInOp>(op) && !has_constant_contents(op->getOperand(0));
    return varies ? WalkResult::interrupt() : WalkResult::advance();
  };
  return !partition.walk(check).wasInterrupted();
}

/// TMA goes past the multiprocessor's cache.
bool reads_through_own_cache(Region& partition) {
  const auto check = [](Operation* op) {
    auto copy = dyn_cast<CopyInOp>(op);
    return isa<tile::LoadOp>(op) || (copy && !copy.getAccess().getTma()) ? WalkResult::interrupt()
                                                                         : WalkResult::advance();
  };
  return partition.walk(check).wasInterrupted();
}

/// If it only fetches what a whole inner loop uses, its progress says nothing of the kernel's.
bool first_producer_runs_ahead(func::FuncOp kernel) {
  const auto check = [](AcquireOp acquire) {
    return slots_of(acquire.getRing()) > 1 ? WalkResult::interrupt() : WalkResult::advance();
  };
  const MutableArrayRef<Region> partitions = specialisation_of(kernel).getPartitions();
  return partitions.size() > 1 && partitions[1].walk(check).wasInterrupted();
}

/// The steps in which a loop goes once round its ring and a slot more, which leaves the next kernel the time
/// to start. 0 unless it is an innermost loop that fetches.
int64_t leading_steps(scf::ForOp loop) {
  int64_t fetches = 0, slots = 0;
  bool is_innermost = true;
  loop.walk([&](AcquireOp acquire) {
    ++fetches;
    slots = slots_of(acquire.getRing());
    is_innermost &= acquire->getParentOfType<scf::ForOp>() == loop;
  });
  return fetches > 0 && is_innermost ? llvm::divideCeilSigned(slots + 1, fetches) : 0;
}

}  // namespace

Lowering::Trigger Lowering::trigger() const {
  if (!threads_.launch.dependent) return Trigger::at_end;
  if (has_constant_argument(kernel_)) return Trigger::at_start;
  return first_producer_runs_ahead(kernel_) ? Trigger::near_last_fetch : Trigger::after_wait;
}

void Lowering::launch_dependents_if(Trigger now) {
  if (trigger() == now) producers_->launch_dependents();
}

void Lowering::follow_last_kernel(Region& partition) {
  if (!threads_.launch.dependent) return;
  if (threads_.partition.index == 0 || !reads_only_constants(partition)) {
    producers_->wait_for_last_kernel();
    launch_dependents_if(Trigger::after_wait);
  } else if (reads_through_own_cache(partition)) {
    // The wait would have emptied it.
    LLVM::FenceOp::create(code_, LLVM::AtomicOrdering::acq_rel, target_->atomic_support().scope);
  }
}

/// The first producer speaks for its block.
void Lowering::launch_dependents_in_last_steps(scf::ForOp loop) {
  if (threads_.partition.index != 1 || trigger() != Trigger::near_last_fetch) return;
  int64_t steps = leading_steps(loop);
  if (steps == 0) return;
  Value is_near = code_.truth(true);
  for (; loop; loop = loop->getParentOfType<scf::ForOp>(), steps = 1) {
    const Value left =
        code_.sub(threads_.scalar(loop.getUpperBound()), threads_.scalar(loop.getInductionVar()));
    is_near = code_.bit_and(is_near, code_.compare(arith::CmpIPredicate::ule, left,
                                                   code_.mul(threads_.scalar(loop.getStep()), steps)));
  }
  code_.when(is_near, [&] { producers_->launch_dependents(); });
}

}  // namespace tilewright::compiler::gpu
