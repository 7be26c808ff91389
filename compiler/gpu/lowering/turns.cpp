// Two warp groups that start together stay together: both multiply, and then both leave the tensor cores idle
// while they compute the next dot's operand. So they take turns, as in FlashAttention-3, and one's softmax
// runs under the other's dots.
//
//                              take
//   for n:                     for n:
//     s = mma(q, k)              s = mma(q, k), and pass once it is issued
//     p = softmax(s)             p = softmax(s)
//     o = mma(p, v, o)           take; o = mma(p, v, o)
//                              pass
//
// Each group has a barrier, at which it waits for its turn and the other arrives to give it.
#include "compiler/gpu/lowering/lowering.h"

namespace tilewright::compiler::gpu {
namespace {

constexpr int group_warps = 4;
/// Those below are the kernel's, and those of its four partitions.
constexpr int first_turn_barrier = 5;

/// Whether a group could wait here for the other, which may be waiting for its turn.
bool waits_for_other_group(Operation* op) {
  if (auto barrier = dyn_cast<BarrierOp>(op)) return !barrier.getWarp();
  // Branches may share a ring, and so take more of its slots in one step than it has.
  if (auto wait = dyn_cast<WaitOp>(op))
    return slots_of(wait.getRing()) < 2 || !isa<scf::ForOp>(op->getParentOp());
  return isa<LoopLikeOpInterface, SumPartsOp>(op);
}

}  // namespace

void Lowering::start_turns(Region& partition) {
  if (producers_ == nullptr || threads_.partition.warps != 2 * group_warps) return;
  partition.walk([&](scf::ForOp loop) {
    const WalkResult found = loop.getBody()->walk([](Operation* op) {
      return waits_for_other_group(op) ? WalkResult::interrupt() : WalkResult::advance();
    });
    SmallVector<MmaOp> dots(loop.getOps<MmaOp>());
    if (found.wasInterrupted() || dots.size() % 2 != 0) return;
    for (auto [index, dot] : llvm::enumerate(dots)) {
      // Only an operand in registers is computed, and its dot is never queued behind another.
      if (!producers_->reads_operands_itself(dot) || tile::is_tile(dot.getLeft()) != (index % 2 == 1)) return;
    }
    for (const auto [index, dot] : llvm::enumerate(dots))
      turns_[dot] = {.takes = index % 2 == 1, .passes = index % 2 == 0};
  });
  if (turns_.empty()) return;
  code_.when(code_.equal(is_first_group(), 0), [&] { meet_for_turn(/*takes=*/false); });
}

void Lowering::end_turns() {
  if (!turns_.empty()) code_.when(is_first_group(), [&] { meet_for_turn(/*takes=*/true); });
  turns_.clear();
}

Value Lowering::is_first_group() { return code_.below(threads_.partition.warp, group_warps); }

void Lowering::meet_for_turn(bool takes) {
  const auto at = [&](int group) {
    target_->barrier(first_turn_barrier + group, 2 * group_warps * lanes_, takes);
  };
  code_.when(is_first_group(), [&] { at(takes ? 0 : 1); }, [&] { at(takes ? 1 : 0); });
}

bool Lowering::starts_in_turn(scf::ForOp loop) const {
  auto dots = loop.getOps<MmaOp>();
  return !dots.empty() && turns_.contains(*dots.begin());
}

bool Lowering::lower_in_turn(MmaOp mma) {
  if (!turns_.contains(mma)) return false;
  Turn turn = turns_.at(mma);
  turn.is_first_group = is_first_group();
  turn.first_barrier = first_turn_barrier;
  threads_.bind(mma, producers_->multiply_in_turn(mma, turn));
  return true;
}

}  // namespace tilewright::compiler::gpu
