// TMA takes many times as long over a row past a view's end as over a real one, and holds up the other
// multiprocessors meanwhile. So the last tile of rows has a tensor map of its own, with a shorter box, and
// the producer zeroes the rest of the slot. Those rows stay zero until a whole tile comes into the slot.
#include "compiler/gpu/lowering/lowering.h"

namespace tilewright::compiler::gpu {
namespace {

Value first_row(CopyInOp copy) {
  return copy.getCoordinates().take_back(2)[1 - copy.getBuffer().getType().getMinor()];
}

}  // namespace

Value Lowering::trimmed_rows(CopyInOp copy) {
  const int axis = 1 - copy.getBuffer().getType().getMinor();
  const int64_t rows = cast<RankedTensorType>(copy.getTile()).getDimSize(axis);
  const Value extent =
      threads_.scalar(copy.getView().getDefiningOp<tile::ViewOp>().getExtents().take_back(2)[axis]);
  const Value row = threads_.scalar(first_row(copy));
  const Value left_over = code_.urem(extent, rows);
  const Value absent = code_.urem(code_.sub(code_.i32(rows), left_over), rows);
  return code_.select(code_.equal(row, code_.sub(extent, left_over)),
                      code_.select(code_.below(absent, fewest_trimmed_rows), code_.i32(0), absent), 0);
}

Value Lowering::zero_trimmed_rows(CommitOp commit) {
  constexpr int packet = 16;
  Value bytes = code_.i32(0);
  for (CopyInOp copy : commit->getBlock()->getOps<CopyInOp>()) {
    if (copy.getSlot() != commit.getSlot() || !trims(copy)) continue;
    const BufferType type = copy.getBuffer().getType();
    const auto tile = cast<RankedTensorType>(copy.getTile());
    const int64_t panels = llvm::divideCeilSigned(
        tile.getDimSize(type.getMinor()) * tile::element_bytes(tile), type.getSwizzle());
    const Value absent = code_.mul(trimmed_rows(copy), type.getSwizzle());
    bytes = code_.add(bytes, code_.mul(absent, panels));

    const AllocOp alloc = allocation_of(copy.getBuffer());
    Value& slots = zeroed_slots_[alloc];
    if (!slots) {
      const OpBuilder::InsertionGuard guard(code_);
      code_.setInsertionPoint(partition_start_);
      code_.store(code_.i32(0), slots = variable(), 4);
    }
    // What another loop leaves in the ring is not followed.
    const bool has_ring_alone = llvm::all_of(alloc->getUsers(), [&](Operation* slot) {
      return llvm::all_of(slot->getUsers(), [&](Operation* user) {
        auto other = dyn_cast<CopyInOp>(user);
        return !other || (other.getTrims() && other.getView() == copy.getView() && other.getTile() == tile);
      });
    });
    const Value before = has_ring_alone ? code_.load(code_.getI32Type(), slots, 4) : code_.i32(0);
    const Value bit = code_.shl(code_.i32(1), threads_.scalar(copy.getSlot()));
    const Value after =
        code_.bit_xor(code_.bit_or(before, bit), code_.select(code_.equal(absent, 0), bit, 0));
    code_.store(after, slots, 4);
    code_.when(code_.below(before, after), [&] {
      const Value end = code_.add(threads_.scalar(copy.getBuffer()),
                                  tile.getDimSize(1 - type.getMinor()) * type.getSwizzle());
      const Value first = code_.add(code_.sub(end, absent), code_.mul(threads_.partition.lane, packet));
      code_.loop(first, end, code_.i32(int64_t{packet} * lanes_), {}, [&](Value address, ValueRange) {
        for (int64_t panel = 0; panel < panels; ++panel) {
          store_packet(code_, SharedAddress{address, panel * type.panel_bytes()}.pointer(code_),
                       Values(packet / 4, code_.i32(0)));
        }
        return Values();
      });
      target_->warp_barrier();
      target_->publish_shared_memory();
      target_->warp_barrier();
    });
  }
  return bytes;
}

Values Lowering::with_and_without_trimming(scf::ForOp loop, TypeRange results, function_ref<Values()> write) {
  if (is_trimming_) return write();
  SmallVector<CopyInOp> copies;
  loop.walk([&](CopyInOp copy) {
    if (copy.getTrims()) copies.push_back(copy);
  });
  const auto keeps_its_rows = [&](CopyInOp copy) {
    return loop.isDefinedOutsideOfLoop(copy.getView()) && loop.isDefinedOutsideOfLoop(first_row(copy));
  };
  if (copies.empty() || !llvm::all_of(copies, keeps_its_rows)) return write();

  Value absent = code_.i32(0);
  for (const CopyInOp copy : copies) absent = code_.bit_or(absent, trimmed_rows(copy));
  const auto trimmed = [&] {
    is_trimming_ = true;
    return write();
  };
  const auto whole = [&] {
    is_trimming_ = false;
    for (CopyInOp copy : copies)
      code_.store(code_.i32(0), zeroed_slots_.at(allocation_of(copy.getBuffer())), 4);
    return write();
  };
  Values values = code_.branch(code_.below(code_.i32(0), absent), results, trimmed, whole);
  is_trimming_.reset();
  return values;
}

}  // namespace tilewright::compiler::gpu
