// Where a dot's product is scaled and added by threads, the next dot can be under way meanwhile:
//
//   start 0; start 1; add 0; start 2; add 1; start 3; add 2; add 3
//
// A dot that adds in place is likewise queued behind the last, so the tensor cores never wait for a thread.
//
// Only dots that follow one another in a block do so, as unrolling leaves them. No product is then in flight
// across a loop's edge, where the assembler could not follow it.
#include "compiler/gpu/lowering/lowering.h"

namespace tilewright::compiler::gpu {
namespace {

bool may_pass(Operation* op) {
  // A release waits for its dot's end, so the ring needs a slot for the next dot besides.
  if (auto release = dyn_cast<ReleaseOp>(op)) return slots_of(release.getRing()) > 1;
  return op->getNumRegions() == 0 && (isMemoryEffectFree(op) || isa<WaitOp, ReadOp, tile::LoadOp>(op));
}

/// The dot that adds to this one's result, if it comes next, and nothing between them needs this one's end.
MmaOp successor_of(MmaOp mma) {
  Operation* op = mma->getNextNode();
  SmallVector<Value> released;
  for (; op != nullptr && may_pass(op); op = op->getNextNode()) {
    if (auto release = dyn_cast<ReleaseOp>(op)) {
      if (llvm::is_contained(released, release.getRing())) return nullptr;
      released.push_back(release.getRing());
    }
  }
  auto next = dyn_cast_or_null<MmaOp>(op);
  // Only instructions of one shape may queue up on an accumulator.
  const auto element = [](MmaOp dot) { return array_of(dot.getRight()).getElementType(); };
  return next && element(next) == element(mma) && mma->hasOneUse() && next.getAccumulator() == mma.getResult()
             ? next
             : nullptr;
}

}  // namespace

bool Lowering::lower_overlapped(MmaOp mma) {
  if (producers_ == nullptr || !producers_->can_leave_in_flight(mma)) return false;
  MmaOp next = successor_of(mma);
  const bool is_followed = next && producers_->can_leave_in_flight(next) &&
                           producers_->adds_in_place(next) == producers_->adds_in_place(mma);
  if (!flight_ && !is_followed) return false;

  if (flight_ && producers_->adds_in_place(mma)) threads_.bind(flight_->mma->getResult(0), flight_->product);
  const Values product = producers_->start_product(mma, flight_ ? flight_->spent : Values());
  const Values spent = flight_ ? finish_dot(/*later=*/1) : Values();
  flight_ = {mma, product, spent};
  if (!is_followed) finish_dot(/*later=*/0);
  return true;
}

Values Lowering::finish_dot(int later) {
  const Flight flight = *std::exchange(flight_, std::nullopt);
  const bool in_place = producers_->adds_in_place(flight.mma);
  // The next dot has taken over the registers of a sum in place.
  const Values product =
      producers_->wait_for_product(in_place && later > 0 ? Values() : flight.product, later);
  for (const ReleaseOp release : flight.releases) lower(release);
  threads_.bind(flight.mma->getResult(0), in_place ? product : producers_->add_product(flight.mma, product));
  return product;
}

}  // namespace tilewright::compiler::gpu
