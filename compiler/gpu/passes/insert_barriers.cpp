// Puts a barrier wherever the threads of a partition could race, so that no earlier pass has to think of it.
//
//   write(tile, buffer)       write(tile, buffer)
//   read(buffer)              barrier              // `barrier warp` for a warp-private buffer
//                             read(buffer)
//
// It walks each partition with the set of accesses made since its last barrier. An access that conflicts with
// one of them gets a barrier first. A ring's buffers need none, as its mbarriers order their use.
#include <limits>
#include <set>

#include "compiler/gpu/analysis/memory_use.h"
#include "compiler/gpu/passes/passes.h"

namespace tilewright::compiler::gpu {
namespace {

struct Access {
  enum class Space : std::uint8_t { global, shared, warp_private };

  Space space;
  int64_t begin;  ///< A byte of shared memory, or a region of global memory.
  int64_t end;
  bool writes;

  bool conflicts_with(const Access& other) const {
    return space == other.space && begin < other.end && other.begin < end && (writes || other.writes);
  }
  auto operator<=>(const Access&) const = default;
};
using Accesses = std::set<Access>;

bool conflicts_with_any(const Access& access, const Accesses& pending) {
  return llvm::any_of(pending, [&](const Access& earlier) { return access.conflicts_with(earlier); });
}

class BarrierInserter {
 public:
  explicit BarrierInserter(func::FuncOp kernel) : memory_(kernel) {}

  Accesses walk(Region& region, Accesses pending) {
    for (Operation& op : region.getOps()) {
      if (isa<LoopLikeOpInterface>(op)) {
        pending = walk_loop(&op, std::move(pending));
      } else if (isa<scf::IfOp>(op)) {
        Accesses otherwise = walk(op.getRegion(1), pending);
        pending = walk(op.getRegion(0), std::move(pending));
        pending.merge(otherwise);
      } else {
        step(&op, pending);
      }
    }
    return pending;
  }

 private:
  Accesses walk_loop(Operation* loop, Accesses entering) {
    meet_before_reading_loop(loop, entering);
    const bool independent = loop->hasAttr(tile::independent_attribute);
    // What an earlier visit found still holds. Starting from it keeps nested loops from taking exponential
    // time.
    entering.merge(found_[loop]);
    while (true) {
      Accesses leaving = walk(loop->getRegion(0), entering);
      const std::size_t known = entering.size();
      for (const Access& access : leaving) {
        if (!independent || memory_.is_ordered() || access.space != Access::Space::global)
          entering.insert(access);
      }
      if (entering.size() > known) continue;
      found_[loop] = entering;
      leaving.merge(entering);  // The loop may not run at all.
      return leaving;
    }
  }

  /// A loop that only reads shared memory needs no barrier in each step for what was written before it.
  void meet_before_reading_loop(Operation* loop, Accesses& pending) {
    bool writes = false, conflicts = false;
    loop->walk([&](Operation* op) {
      for (const Access& access : accesses_of(op)) {
        if (access.space != Access::Space::shared) continue;
        writes |= access.writes;
        conflicts |= conflicts_with_any(access, pending);
      }
    });
    if (conflicts && !writes) insert_barrier(loop, /*warp=*/false, pending);
  }

  void insert_barrier(Operation* before, bool warp, Accesses& pending) {
    OpBuilder builder(before);
    step(BarrierOp::create(builder, before->getLoc(), warp), pending);
  }

  void step(Operation* op, Accesses& pending) {
    if (auto barrier = dyn_cast<BarrierOp>(op)) {
      std::erase_if(pending, [&](const Access& a) {
        return !barrier.getWarp() || a.space == Access::Space::warp_private;
      });
      return;
    }
    const SmallVector<Access> accesses = accesses_of(op);
    for (const Access& access : accesses) {
      if (conflicts_with_any(access, pending))
        insert_barrier(op, access.space == Access::Space::warp_private, pending);
    }
    pending.insert(accesses.begin(), accesses.end());
  }

  /// A copy out reads its buffer from when it starts until it is drained, so both count as reads.
  SmallVector<Access> accesses_of(Operation* op) const {
    SmallVector<Access> accesses;
    if (tile::orders_memory(op)) {
      // One thread's fence speaks for the program only if the others meet it on either side.
      accesses.push_back({Access::Space::global, 0, std::numeric_limits<int64_t>::max(), true});
    } else if (const std::optional<tile::Elements> elements = tile::elements_of(op)) {
      const int region = memory_.region_of(elements->view);
      accesses.push_back({Access::Space::global, region, region + 1, !isa<tile::LoadOp>(op)});
    }
    for (const Value operand : op->getOperands()) {
      auto alloc = operand.getDefiningOp<AllocOp>();
      if (!alloc || isa<SlotOp>(op)) continue;
      const int64_t begin = alloc.getOffset().value_or(0);
      accesses.push_back({alloc.getWarpPrivate() ? Access::Space::warp_private : Access::Space::shared, begin,
                          begin + alloc.getType().bytes(), isa<WriteOp>(op)});
    }
    return accesses;
  }

  MemoryUse memory_;
  DenseMap<Operation*, Accesses> found_;
};

}  // namespace

LogicalResult insert_barriers(func::FuncOp kernel) {
  if (!kernel->hasAttr(shared_bytes_attribute) || !specialisation_of(kernel)) {
    return kernel.emitError("barriers depend on where buffers lie; run gpu-allocate-shared-memory first");
  }
  BarrierInserter inserter(kernel);
  for (Region& partition : specialisation_of(kernel).getPartitions()) inserter.walk(partition, {});
  return success();
}

}  // namespace tilewright::compiler::gpu
