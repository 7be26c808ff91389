// Programmatic dependent launch: a kernel waits for the one before it, and lets the next start early.
//
// The aim is a memory that never idles. The next kernel's early fetches should start as this one's end: any
// sooner, and they only delay it. So a kernel whose first producer runs ahead launches its dependents near
// that one's last fetch, and the small kernels between two such pass the signal on at once.
//
// Only a kernel that is marked early, or has a constant argument, does so before its own wait. To the kernel
// after any other, what was written before the two is constant. A partition that reads constants waits only
// where it first touches other memory.
#include "compiler/gpu/analysis/memory_use.h"
#include "compiler/gpu/lowering/lowering.h"

namespace tilewright::compiler::gpu {
namespace {

bool may_launch_before_wait(func::FuncOp kernel) {
  const auto is_constant = [&](unsigned index) { return kernel.getArgAttr(index, tile::constant_attribute); };
  return kernel->hasAttr(tile::early_attribute) ||
         llvm::any_of(llvm::seq(kernel.getNumArguments()), is_constant);
}

bool reads_constant(Operation* op) {
  return isa<tile::LoadOp, CopyInOp>(op) && has_constant_contents(op->getOperand(0));
}

bool needs_last_kernel(Operation* op) {
  return isa<tile::LoadOp, tile::StoreOp, tile::AtomicOp, CopyInOp, CopyOutOp>(op) && !reads_constant(op);
}

/// A wait that is passed again costs little, but too much for each step of an inner loop.
bool may_wait_within(Operation* op) {
  const auto is_inner_loop = [&](Operation* each) { return each != op && isa<LoopLikeOpInterface>(each); };
  return (isa<scf::IfOp>(op) || op->hasAttr(tile::independent_attribute) ||
          tile::has_any<Operation*>(*op, is_inner_loop)) &&
         tile::has_any<Operation*>(*op, reads_constant);
}

/// TMA goes past the multiprocessor's cache.
bool reads_constant_through_own_cache(Operation* op) {
  auto copy = dyn_cast<CopyInOp>(op);
  return reads_constant(op) && !(copy && copy.getAccess().getTma());
}

/// Null if it only fetches what a whole inner loop uses, since its progress then says nothing of the
/// kernel's.
Region* producer_that_runs_ahead(func::FuncOp kernel) {
  const auto fills_ring = [](AcquireOp acquire) { return slots_of(acquire.getRing()) > 1; };
  const MutableArrayRef<Region> partitions = specialisation_of(kernel).getPartitions();
  return partitions.size() > 1 && tile::has_any<AcquireOp>(partitions[1], fills_ring) ? &partitions[1]
                                                                                      : nullptr;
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

Lowering::Trigger Lowering::choose_trigger() const {
  if (!threads_.launch.dependent) return Trigger::at_end;
  Region* producer = producer_that_runs_ahead(kernel_);
  if (!may_launch_before_wait(kernel_))
    return producer != nullptr ? Trigger::near_last_fetch : Trigger::after_wait;
  const bool fetches_early = producer != nullptr && !tile::has_any<Operation*>(*producer, needs_last_kernel);
  return fetches_early ? Trigger::near_last_fetch : Trigger::at_start;
}

void Lowering::launch_dependents_if(Trigger now) {
  if (trigger_ == now) producers_->launch_dependents();
}

void Lowering::follow_last_kernel(Region& partition) {
  owes_wait_ = threads_.launch.dependent;
  if (!owes_wait_) return;
  if (!tile::has_any<Operation*>(partition, reads_constant)) {
    wait_for_last_kernel();
    launch_dependents_if(Trigger::after_wait);
  } else if (tile::has_any<Operation*>(partition, reads_constant_through_own_cache)) {
    // The wait would have emptied it.
    LLVM::FenceOp::create(code_, LLVM::AtomicOrdering::acq_rel, target_->atomic_support().scope);
  }
}

void Lowering::wait_if_needed_for(Operation* op) {
  if (owes_wait_ && tile::has_any<Operation*>(*op, needs_last_kernel) && !may_wait_within(op))
    wait_for_last_kernel();
}

void Lowering::wait_for_last_kernel() {
  if (std::exchange(owes_wait_, false)) producers_->wait_for_last_kernel();
}

/// The first producer speaks for its block.
void Lowering::launch_dependents_in_last_steps(scf::ForOp loop) {
  if (threads_.partition.index != 1 || trigger_ != Trigger::near_last_fetch) return;
  int64_t steps = leading_steps(loop);
  if (steps == 0) return;
  // No small kernel's start comes between this and the next one's fetches.
  if (may_launch_before_wait(kernel_)) steps = llvm::divideCeilSigned(steps, 2);
  Value is_near = code_.truth(true);
  for (; loop; loop = loop->getParentOfType<scf::ForOp>(), steps = 1) {
    const Value left =
        code_.sub(threads_.scalar(loop.getUpperBound()), threads_.scalar(loop.getInductionVar()));
    is_near = code_.bit_and(is_near, code_.compare(arith::CmpIPredicate::ule, left,
                                                   code_.mul(threads_.scalar(loop.getStep()), steps)));
  }
  code_.when(is_near, [&] { producers_->launch_dependents(); });
}

/// Filled at once, the rings of all blocks would queue megabytes ahead of the last kernel's final fetches,
/// and of the small kernels' every access. So their first lap goes only a little faster than the memory.
void Lowering::pace_early_fetches(CommitOp commit, int64_t bytes) {
  constexpr int unpaced = 2;
  const Architecture::Pace pace = architecture_of(kernel_).early_pace();
  const int speed = pace.bytes_a_cycle, paced = slots_of(commit.getRing()) - 1 - unpaced;
  const auto is_from_memory = [&](CopyInOp copy) {
    return reads_constant(copy) && has_streamed_contents(copy.getView());
  };
  if (speed == 0 || paced <= 0 || llvm::none_of(commit->getBlock()->getOps<CopyInOp>(), is_from_memory))
    return;
  const Value counter = cursors_.at(commit.getRing()).commits;
  const Value done = code_.load(code_.getI32Type(), counter, 4);
  code_.store(code_.add(done, 1), counter, 4);
  code_.when(code_.below(code_.sub(done, code_.i32(unpaced)), paced), [&] {
    const Value blocks =
        code_.clamp(code_.mul(target_->num_programs(0), threads_.launch.cluster), 1, pace.most_blocks);
    producers_->pause(code_.mul(blocks, llvm::divideCeilSigned(bytes, speed)));
  });
}

}  // namespace tilewright::compiler::gpu
