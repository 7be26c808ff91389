// Each slot of a ring has a "full" mbarrier and a "free" one. A side waits on one and arrives on the other,
// and flips the parity that it waits for on each lap. Producers start on the parity that has already passed.
#include "compiler/gpu/analysis/shared_memory.h"
#include "compiler/gpu/lowering/lowering.h"

namespace tilewright::compiler::gpu {
namespace {

/// Whether threads copy into the ring something that the tensor cores read.
bool needs_publishing(Value ring) {
  return llvm::any_of(ring.getUsers(), [](Operation* user) {
    auto copy = dyn_cast<CopyInOp>(user);
    return copy && !copy.getAccess().getTma() && is_read_by_hardware(allocation_of(copy.getBuffer()));
  });
}

bool is_tma_data_read_by_threads(Value ring, const ProducerInstructions& target) {
  const auto by_threads = [&](Operation* reader) {
    auto mma = dyn_cast<MmaOp>(reader);
    return mma ? !target.reads_operands_itself(mma) : isa<ReadOp>(reader);
  };
  return llvm::any_of(ring.getUsers(), [&](Operation* user) {
    auto copy = dyn_cast<CopyInOp>(user);
    return copy && copy.getAccess().getTma() &&
           llvm::any_of(allocation_of(copy.getBuffer())->getUsers(),
                        [&](Operation* slot) { return llvm::any_of(slot->getUsers(), by_threads); });
  });
}

}  // namespace

void Lowering::lower(RingOp ring) {
  cursors_[ring] = {variable(), variable(), variable()};
  threads_.bind(ring, {shared_address(ring.getOffset())});
}

Value Lowering::mbarrier(Value ring, Value slot, bool full) {
  return code_.add(code_.add(threads_.scalar(ring), full ? 0 : slots_of(ring) * mbarrier_bytes),
                   code_.mul(slot, mbarrier_bytes));
}

/// The first producer sets the mbarriers up. Alone in its partition, it starts copying without waiting for
/// the others.
void Lowering::start_rings(WarpSpecialiseOp specialisation) {
  const Partition& partition = threads_.partition;
  for (RingOp ring : kernel_.getOps<RingOp>()) {
    code_.store(code_.i32(0), cursors_[ring].slot, 4);
    code_.store(code_.i32(0), cursors_[ring].commits, 4);
    code_.store(code_.i32(partition.index == 0 ? 0 : 1), cursors_[ring].parity, 4);
    if (partition.index != 1) continue;
    code_.when(code_.equal(partition.warp, 0), [&] {
      const int producers =
          (ring.getTma() ? 1 : 0) + (ring.getEarly() ? 1 : 0) +
          (static_cast<int>(ring.getCopyingWarps()) * (lanes_ + (ring.getChecked() ? 1 : 0)));
      producers_->initialise_mbarriers(mbarrier(ring, code_.i32(0), /*full=*/true), slots_of(ring),
                                       producers);
      producers_->initialise_mbarriers(
          mbarrier(ring, code_.i32(0), /*full=*/false), slots_of(ring),
          specialisation.getWarps().front() * (ring.getMulticast() ? threads_.launch.cluster : 1));
    });
  }
  if (partition.index == 1) producers_->publish_mbarriers();
  const bool waits = partition.index != 1 || partition.warps > 1;
  target_->barrier(0, llvm::sum_of(specialisation.getWarps()) * lanes_, waits);
  if (!waits) target_->warp_barrier();
}

/// A block must not end while another has still to release a slot in it.
void Lowering::outlast_releases(Region& partition) {
  llvm::SetVector<Value> rings;
  partition.walk([&](CopyInOp copy) {
    if (copy.getMulticast()) rings.insert(copy.getRing());
  });
  for (const Value ring : rings)
    code_.repeat(slots_of(ring), 1, [&](Value) { take_slot(ring, /*full=*/false); });
}

Value Lowering::take_slot(Value ring, bool full) {
  const Cursor cursor = cursors_.at(ring);
  const Value slot = code_.load(code_.getI32Type(), cursor.slot, 4);
  const Value parity = code_.load(code_.getI32Type(), cursor.parity, 4);
  producers_->wait_for_mbarrier(mbarrier(ring, slot, full), parity);
  const Value wraps = code_.equal(slot, slots_of(ring) - 1);
  code_.store(code_.select(wraps, code_.i32(0), code_.add(slot, 1)), cursor.slot, 4);
  code_.store(code_.bit_xor(parity, code_.zero_extend(wraps, 32)), cursor.parity, 4);
  return slot;
}

void Lowering::lower(WaitOp wait) {
  threads_.bind(wait, {take_slot(wait.getRing(), /*full=*/true)});
  // One fence serves a run of waits.
  Operation* next = wait->getNextNode();
  while (isa_and_present<SlotOp>(next)) next = next->getNextNode();
  auto later = dyn_cast_or_null<WaitOp>(next);
  if (needs_publishing(wait.getRing()) && !(later && needs_publishing(later.getRing())))
    target_->publish_shared_memory();
}

void Lowering::lower(CommitOp commit) {
  const Value full = mbarrier(commit.getRing(), threads_.scalar(commit.getSlot()), /*full=*/true);
  if (const std::optional<std::uint32_t> bytes = commit.getTmaBytes()) {
    producers_->arrive(full, code_.sub(code_.i32(*bytes), zero_trimmed_rows(commit)));
    pace_early_fetches(commit, *bytes);
  } else {
    producers_->arrive_after_copies(full);
    if (!commit.getRing().getDefiningOp<RingOp>().getChecked()) return;
    // That arrival tells only of copies, and not of stores.
    target_->warp_barrier();
    producers_->arrive(full);
  }
}

void Lowering::lower(ReleaseOp release) {
  // TMA could otherwise overwrite what a thread has asked for and not yet got.
  if (is_tma_data_read_by_threads(release.getRing(), *producers_)) target_->publish_shared_memory();
  target_->warp_barrier();  // One lane arrives for all, so all must have finished reading.
  const Value free = mbarrier(release.getRing(), threads_.scalar(release.getSlot()), /*full=*/false);
  if (release.getRing().getDefiningOp<RingOp>().getMulticast()) {
    producers_->arrive_in_blocks(free, code_.below(threads_.partition.lane, threads_.launch.cluster));
  } else {
    producers_->arrive(free);
  }
}

}  // namespace tilewright::compiler::gpu
