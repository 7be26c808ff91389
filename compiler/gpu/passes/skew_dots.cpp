// Overlaps a loop's chain of two dots with the work between them, as attention's softmax is. The second dot
// is put off by a step, so that it runs under that work.
//
//   for n:                          s = mma(q, k[0]); p = softmax(s)
//     s = mma(q, k[n])              for n from 1:
//     p = softmax(s)                  s = mma(q, k[n]) {async, takes_turn}
//     o = mma(p, v[n], o * c)         o = mma(p, v[n - 1], o) {async, passes_turn}
//                                     await(s) {later = 1}; w = softmax(s)
//                                     await(o); o = o * c; p = w
//                                   o = mma(p, v[last], o)
//
// Two warp groups that start together stay together, and leave the tensor cores idle together. So they take
// turns to issue their dots. FlashAttention-3 does both by hand.
#include "compiler/gpu/analysis/shared_memory.h"
#include "compiler/gpu/passes/passes.h"
#include "compiler/tile/passes.h"

namespace tilewright::compiler::gpu {
namespace {

constexpr int two_warp_groups = 8;
/// Of a thread's 200 to 232, for both sums and the operand between them.
constexpr int64_t most_registers = 184;

using Ops = llvm::SetVector<Operation*>;

int64_t registers_of(Value tile) {
  return count_of(layout_of(tile).registers()) * tile::element_bytes(tile.getType()) / 4;
}

/// The dot, and whatever only serves to bring its right operand. Empty if a buffer would outlive its step.
Ops with_own_operand(MmaOp dot) {
  Block* body = dot->getBlock();
  Ops late;
  DenseSet<Value> wanted = {dot.getRight()};
  late.insert(dot);
  const auto is_late = [&](Operation* user) { return late.contains(user) || isa<ReleaseOp>(user); };
  for (Operation* op = dot->getPrevNode(); op != nullptr; op = op->getPrevNode()) {
    auto write = dyn_cast<WriteOp>(op);
    const bool may_move = op->getNumRegions() == 0 && op->getNumResults() == 1 &&
                          (isMemoryEffectFree(op) || isa<WaitOp, AllocOp, ReadOp>(op));
    if (write ? wanted.contains(write.getBuffer())
              : may_move && wanted.contains(op->getResult(0)) && llvm::all_of(op->getUsers(), is_late)) {
      late.insert(op);
      wanted.insert(op->operand_begin(), op->operand_end());
    }
  }
  for (const Value value : wanted) {
    Operation* op = value.getDefiningOp();
    if (op != nullptr && !late.contains(op) &&
        (value == dot.getRight() || isa<SlotOp, AllocOp, WaitOp>(op)) &&
        (op->getBlock() == body || value == dot.getRight()))
      return {};
  }
  for (ReleaseOp release : body->getOps<ReleaseOp>()) {
    if (late.contains(release.getSlot().getDefiningOp())) late.insert(release);
  }
  return late;
}

/// The operations of the body that follow from `value`, in order.
Ops followers_of(Value value, Block& body) {
  Ops found;
  for (Operation& op : body.without_terminator()) {
    op.walk([&](Operation* inner) {
      const auto follows = [&](Value used) { return used == value || found.contains(used.getDefiningOp()); };
      if (llvm::any_of(inner->getOperands(), follows)) found.insert(&op);
    });
  }
  return found;
}

/// Whether nothing but arithmetic, and the second dot, needs the last step's sum.
bool sum_can_be_late(scf::ForOp loop, MmaOp second) {
  if (!second->hasOneUse() || *second->user_begin() != loop.getBody()->getTerminator()) return false;
  const Value sum = loop.getRegionIterArg(second->use_begin()->getOperandNumber());
  return llvm::all_of(followers_of(sum, *loop.getBody()),
                      [&](Operation* op) { return op == second || isMemoryEffectFree(op); });
}

void overlap(const tile::SkewedLoop& skewed, MmaOp first, MmaOp second, const Ops& late) {
  auto current = cast<MmaOp>(skewed.step.lookup(first.getOperation()));
  auto delayed = cast<MmaOp>(skewed.step.lookup(second.getOperation()));
  Block& body = *current->getBlock();
  Ops last = followers_of(delayed, body);
  // The next operand can then take the registers of the one that is being read.
  Operation* operand = skewed.step.lookupOrDefault(second.getLeft()).getDefiningOp();
  if (operand != nullptr && operand->getBlock() == &body && operand->hasOneUse() &&
      isMemoryEffectFree(operand) && delayed->isBeforeInBlock(operand))
    last.insert(operand);
  ImplicitLocOpBuilder builder(first.getLoc(), delayed->getNextNode());
  leave_in_flight(builder, current, 1);
  builder.setInsertionPoint(body.getTerminator());
  leave_in_flight(builder, delayed, 0);
  for (Operation* op : late) {
    if (isa<ReleaseOp>(op) && second->isBeforeInBlock(op))
      skewed.step.lookup(op)->moveBefore(body.getTerminator());
  }
  for (Operation* op : last) op->moveBefore(body.getTerminator());

  // A group that met the other at a barrier during its turn would wait for ever.
  if (llvm::any_of(late, llvm::IsaPred<WriteOp>)) return;
  // Nor should it wait for anything else then.
  for (Operation* op : llvm::reverse(late)) {
    if (isa<WaitOp, SlotOp>(op)) skewed.step.lookup(op)->moveBefore(current);
  }
  const auto opening = cast<MmaOp>(skewed.before.lookup(first.getOperation()));
  const auto closing = cast<MmaOp>(skewed.after.lookup(second.getOperation()));
  for (MmaOp dot : {opening, current, closing}) dot.setTakesTurn(true);
  for (MmaOp dot : {opening, delayed, closing}) dot.setPassesTurn(true);
}

/// TMA fetches in the order in which the slots are now needed. Threads would have to hold two steps'
/// addresses.
void skew_producers_of(WaitOp wait) {
  // Other loops may share the ring.
  const auto acquires = llvm::filter_to_vector(wait.getRing().getUsers(), [&](Operation* user) {
    return isa<AcquireOp>(user) && user->getAttr(fetch_attribute) == wait->getAttr(fetch_attribute);
  });
  for (Operation* user : acquires) {
    auto acquire = cast<AcquireOp>(user);
    auto loop = dyn_cast<scf::ForOp>(user->getParentOp());
    if (!loop || *loop.getOps<AcquireOp>().begin() == acquire) continue;
    Ops late;
    late.insert(acquire);
    late.insert_range(followers_of(acquire, *loop.getBody()));
    const auto must_stay = [&](CopyInOp copy) {
      return !copy.getAccess().getTma() || copy.getTrims() || copy->getParentOp() != loop;
    };
    if (tile::has_any<CopyInOp>(loop, must_stay)) continue;
    tile::skew(loop, late, loop.getBody()->getTerminator()->getPrevNode());
    loop.erase();
  }
}

/// Such a block has its multiprocessor to itself, so spare memory may as well hold the next tile's left
/// operand.
void fetch_left_ahead(func::FuncOp kernel, MmaOp first, MmaOp second) {
  auto slot = first.getLeft().getDefiningOp<SlotOp>();
  auto wait = slot ? slot.getSlot().getDefiningOp<WaitOp>() : nullptr;
  if (!wait || slots_of(wait.getRing()) > 1 || tile::num_stages(kernel) < 2 ||
      !wait->getParentOfType<scf::ForOp>())
    return;
  Ops buffers;
  for (Operation* user : wait.getRing().getUsers()) {
    if (auto copy = dyn_cast<CopyInOp>(user)) buffers.insert(allocation_of(copy.getBuffer()));
  }
  const int64_t staged_result = 2 * second.getType().getNumElements();
  int64_t bytes = plan_shared_memory(kernel).bytes + staged_result + (2 * mbarrier_bytes);
  for (Operation* buffer : buffers) bytes += cast<AllocOp>(buffer).getType().bytes();
  if (bytes > architecture_of(kernel).shared_bytes()) return;
  for (Operation* buffer : buffers) cast<AllocOp>(buffer).setSlots(2);
  wait.getRing().getDefiningOp<RingOp>().setSlots(2);
}

}  // namespace

LogicalResult skew_dots(func::FuncOp kernel) {
  if (!specialisation_of(kernel)) return kernel.emitError("there are no rings; run gpu-build-rings first");
  if (tile::num_warps(kernel) != two_warp_groups || cluster_size(kernel) > 1) return success();
  SmallVector<scf::ForOp> loops;
  specialisation_of(kernel).getPartitions().front().walk([&](scf::ForOp loop) { loops.push_back(loop); });
  for (scf::ForOp loop : loops) {
    SmallVector<MmaOp> dots;
    loop.walk([&](MmaOp dot) { dots.push_back(dot); });
    if (dots.size() != 2 || !llvm::all_of(dots, [&](MmaOp dot) {
          return dot->getParentOp() == loop && flight_of(dot) == Flight::in_place;
        }))
      continue;
    MmaOp first = dots[0], second = dots[1];
    if (tile::is_tile(first.getLeft()) || !tile::is_tile(second.getLeft()) ||
        !tile::tile_type(first).getEncoding() || !sum_can_be_late(loop, second) ||
        registers_of(first) + registers_of(second) + registers_of(second.getLeft()) > most_registers)
      continue;
    const Ops late = with_own_operand(second);
    // A buffer that threads fill can no longer share its place with the first dot's.
    int64_t bytes = plan_shared_memory(kernel).bytes;
    SmallVector<WaitOp> waits;
    for (Operation* op : late) {
      if (auto alloc = dyn_cast<AllocOp>(op)) bytes += alloc.getType().bytes();
      if (auto wait = dyn_cast<WaitOp>(op)) waits.push_back(wait);
    }
    if (late.empty() || bytes > architecture_of(kernel).shared_bytes()) continue;
    overlap(tile::skew(loop, late, first), first, second, late);
    fetch_left_ahead(kernel, first, second);
    if (waits.size() == 1) skew_producers_of(waits.front());
    loop.erase();
  }
  return success();
}

}  // namespace tilewright::compiler::gpu
