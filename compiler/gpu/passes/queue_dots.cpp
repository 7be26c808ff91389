// Starts a dot before the last one has ended, so that the tensor cores never wait for a thread. Where threads
// scale and add a product, they do so under the next dot.
//
//   x = mma(a0, b0, acc)        x = mma(a0, b0, acc) {async}
//   release(slot 0)             y = mma(a1, b1, x) {async}
//   y = mma(a1, b1, x)          await(x) {later = 1}; release(slot 0); add_product(x)
//   release(slot 1)             await(y); add_product(y); release(slot 1)
//
// Only dots that follow one another in a block do so, as unrolling leaves them. No product is then in flight
// across a loop's edge, where the assembler could not follow it.
#include "compiler/gpu/passes/passes.h"

namespace tilewright::compiler::gpu {
namespace {

bool may_queue(MmaOp mma) {
  return flight_of(mma) != Flight::none && !mma.getAsync() && !tile::is_tile(mma.getLeft());
}

bool may_pass(Operation* op) {
  // A release waits for its dot's end, so the ring needs a slot for the next dot besides.
  if (auto release = dyn_cast<ReleaseOp>(op)) return slots_of(release.getRing()) > 1;
  return op->getNumRegions() == 0 && (isMemoryEffectFree(op) || isa<WaitOp, ReadOp, tile::LoadOp>(op));
}

/// The dot that adds to this one's result, if it comes next, and nothing between them needs this one's end.
MmaOp successor_of(MmaOp mma, SmallVector<ReleaseOp>& releases) {
  Operation* op = mma->getNextNode();
  for (; op != nullptr && may_pass(op); op = op->getNextNode()) {
    auto release = dyn_cast<ReleaseOp>(op);
    if (!release) continue;
    if (llvm::any_of(releases, [&](ReleaseOp other) { return other.getRing() == release.getRing(); }))
      return nullptr;
    releases.push_back(release);
  }
  auto next = dyn_cast_or_null<MmaOp>(op);
  // Only instructions of one shape may queue up on an accumulator.
  const auto element = [](MmaOp dot) { return array_of(dot.getRight()).getElementType(); };
  return next && element(next) == element(mma) && mma->hasOneUse() &&
                 next.getAccumulator() == mma.getResult() && may_queue(mma) && may_queue(next) &&
                 flight_of(next) == flight_of(mma)
             ? next
             : nullptr;
}

}  // namespace

LogicalResult queue_dots(func::FuncOp kernel) {
  struct Queued {
    MmaOp dot, next;
    SmallVector<ReleaseOp> releases = {};
  };
  SmallVector<Queued> queue;
  kernel.walk([&](MmaOp dot) {
    Queued queued{dot, nullptr};
    queued.next = successor_of(dot, queued.releases);
    if (!queued.next) queued.releases.clear();
    if (queued.next || (!queue.empty() && queue.back().next == dot)) queue.push_back(queued);
  });
  Operation* last_added = nullptr;
  for (auto& [dot, next, releases] : queue) {
    ImplicitLocOpBuilder builder(dot.getLoc(), dot.getContext());
    builder.setInsertionPointAfter(next ? next : last_added);
    const bool is_apart = flight_of(dot) == Flight::apart;
    last_added = leave_in_flight(builder, dot, next ? 1 : 0);
    for (const ReleaseOp release : releases) {
      release->moveAfter(last_added);
      last_added = release;
    }
    builder.setInsertionPointAfter(last_added);
    if (is_apart) last_added = AddProductOp::create(builder, dot);
  }
  return success();
}

}  // namespace tilewright::compiler::gpu
