// A dependent launch waits for the kernel before it, and lets the one after it start early.
//
// A kernel with no constant argument admits the next only after its own wait, so that what was written before
// the two is constant to that one. If its first producer runs ahead, it admits later still. The next kernel's
// early fetches then queue behind its own and keep the memory busy while it ends, where at its start they
// would only delay it.
#include "compiler/gpu/analysis/memory_use.h"
#include "compiler/gpu/threads/lowering.h"

namespace tilewright::compiler::gpu {
namespace {

bool has_constant_argument(func::FuncOp kernel) {
  return llvm::any_of(llvm::seq(kernel.getNumArguments()), [&](unsigned index) {
    return kernel.getArgAttr(index, tile::constant_attribute) != nullptr;
  });
}

bool reads_only_constants(Region& role) {
  const auto check = [](Operation* op) {
    const bool varies = isa<tile::LoadOp, CopyInOp>(op) && !has_constant_contents(op->getOperand(0));
    return varies ? WalkResult::interrupt() : WalkResult::advance();
  };
  return !role.walk(check).wasInterrupted();
}

/// The bulk copy engine goes past the multiprocessor's cache.
bool reads_through_own_cache(Region& role) {
  const auto check = [](Operation* op) {
    auto copy = dyn_cast<CopyInOp>(op);
    return isa<tile::LoadOp>(op) || (copy && !copy.getAccess().getBulk()) ? WalkResult::interrupt()
                                                                          : WalkResult::advance();
  };
  return role.walk(check).wasInterrupted();
}

int64_t slots_of(AcquireOp acquire) { return acquire.getRing().getDefiningOp<RingOp>().getSlots(); }

/// If it only fetches what a whole inner loop uses, its progress says nothing of the kernel's.
bool first_producer_runs_ahead(func::FuncOp kernel) {
  const auto check = [](AcquireOp acquire) {
    return slots_of(acquire) > 1 ? WalkResult::interrupt() : WalkResult::advance();
  };
  const MutableArrayRef<Region> roles = roles_of(kernel).getRoles();
  return roles.size() > 1 && roles[1].walk(check).wasInterrupted();
}

/// The steps in which a loop goes once round its ring and a slot more, which leaves the next kernel the time
/// to start. 0 unless it is an innermost loop that fetches.
int64_t leading_steps(scf::ForOp loop) {
  int64_t fetches = 0, slots = 0;
  bool is_innermost = true;
  loop.walk([&](AcquireOp acquire) {
    ++fetches;
    slots = slots_of(acquire);
    is_innermost &= acquire->getParentOfType<scf::ForOp>() == loop;
  });
  return fetches > 0 && is_innermost ? llvm::divideCeilSigned(slots + 1, fetches) : 0;
}

}  // namespace

Lowering::Admission Lowering::admission() const {
  if (!threads_.launch.dependent) return Admission::at_end;
  if (has_constant_argument(kernel_)) return Admission::at_start;
  return first_producer_runs_ahead(kernel_) ? Admission::near_last_fetch : Admission::after_wait;
}

void Lowering::admit_if(Admission now) {
  if (admission() == now) producers_->admit_next_kernel();
}

void Lowering::follow_last_kernel(Region& role) {
  if (!threads_.launch.dependent) return;
  if (threads_.role.index == 0 || !reads_only_constants(role)) {
    producers_->wait_for_last_kernel();
    admit_if(Admission::after_wait);
  } else if (reads_through_own_cache(role)) {
    // The wait would have emptied it.
    LLVM::FenceOp::create(code_, LLVM::AtomicOrdering::acq_rel, target_->atomic_support().scope);
  }
}

/// The first producer speaks for its block.
void Lowering::admit_in_last_steps(scf::ForOp loop) {
  if (threads_.role.index != 1 || admission() != Admission::near_last_fetch) return;
  int64_t steps = leading_steps(loop);
  if (steps == 0) return;
  Value is_near = code_.truth(true);
  for (; loop; loop = loop->getParentOfType<scf::ForOp>(), steps = 1) {
    const Value left =
        code_.sub(threads_.scalar(loop.getUpperBound()), threads_.scalar(loop.getInductionVar()));
    is_near = code_.bit_and(is_near, code_.compare(arith::CmpIPredicate::ule, left,
                                                   code_.mul(threads_.scalar(loop.getStep()), steps)));
  }
  code_.when(is_near, [&] { producers_->admit_next_kernel(); });
}

}  // namespace tilewright::compiler::gpu
