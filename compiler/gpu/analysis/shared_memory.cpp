#include "compiler/gpu/analysis/shared_memory.h"

#include "compiler/gpu/architecture.h"

namespace tilewright::compiler::gpu {
namespace {

struct Item {
  Operation* op;
  int64_t bytes;
  int64_t alignment;
  Region* partition = nullptr;  ///< Null for what lives through the whole kernel.
  int first = 0;
  int last = 0;
  int64_t offset = 0;

  bool is_live_with(const Item& other) const {
    const auto own = op->getAttrOfType<IntegerAttr>(version_attribute),
               its = other.op->getAttrOfType<IntegerAttr>(version_attribute);
    if (own && its && (own.getInt() ^ its.getInt()) == 1) return false;
    return partition == nullptr || partition != other.partition ||
           (first <= other.last && other.first <= last);
  }
};

Region* partition_of(Operation* op) {
  Region* region = op->getParentRegion();
  while (region != nullptr && !isa<WarpSpecialiseOp>(region->getParentOp()))
    region = region->getParentRegion();
  return region;
}

/// For each sum that can receive its parts in a ring, which buffer and how far into it.
using Overlays = DenseMap<Operation*, std::pair<AllocOp, int64_t>>;

/// After a final sum no tile is left to fill the rings that came before it.
Overlays find_overlays(func::FuncOp kernel) {
  llvm::MapVector<Operation*, int64_t> used;
  DenseMap<Operation*, int> time, last_use;
  kernel.walk([&](Operation* op) {
    time.insert({op, time.size()});
    if (partition_of(op) == nullptr || partition_of(op)->getRegionNumber() != 0) return;
    for (const Value operand : op->getOperands()) {
      auto slot = operand.getDefiningOp<SlotOp>();
      if (!slot || allocation_of(slot).getSlots() == 1) continue;
      used.insert({allocation_of(slot), 0});
      last_use[allocation_of(slot)] = isa<ShiftOp>(op) ? std::numeric_limits<int>::max() : time[op];
    }
  });
  Overlays overlays;
  kernel.walk([&](SumPartsOp sum) {
    const ReceiveBuffer buffer(sum);
    for (auto& [op, bytes] : used) {
      auto alloc = cast<AllocOp>(op);
      const int64_t end = bytes + buffer.bytes - buffer.mbarriers;
      if (!sum.getFinal() || last_use[op] > time[sum] || end > alloc.getType().bytes() * alloc.getSlots())
        continue;
      overlays[sum] = {alloc, std::exchange(bytes, end)};
      break;
    }
  });
  return overlays;
}

std::vector<Item> collect_items(func::FuncOp kernel, const Overlays& overlays) {
  // In post-order, so that a loop comes after all of its body: a use inside keeps a buffer live to its end.
  DenseMap<Operation*, int> time;
  kernel.walk([&](Operation* op) { time.insert({op, time.size()}); });

  std::vector<Item> items;
  kernel.walk(
      [&](RingOp ring) { items.push_back({ring, 2 * mbarrier_bytes * ring.getSlots(), mbarrier_bytes}); });
  kernel.walk([&](SumPartsOp sum) {
    const ReceiveBuffer buffer(sum);
    items.push_back({sum, overlays.contains(sum) ? buffer.mbarriers : buffer.bytes, ReceiveBuffer::packet});
  });
  kernel.walk([&](AllocOp alloc) {
    const BufferType type = alloc.getType();
    Item item{alloc, type.bytes() * alloc.getSlots(), type.alignment(), partition_of(alloc), time.at(alloc)};
    for (Operation* user : alloc->getUsers()) {
      item.last = std::max(item.last, time.at(alloc->getBlock()->findAncestorOpInBlock(*user)));
    }
    items.push_back(item);
  });
  return items;
}

/// Two buffers that share a place in a dot's loop cost it two barriers a step, which a small one is not
/// worth.
bool are_better_apart(const Item& a, const Item& b) {
  constexpr int64_t small_bytes = 1024;
  Block* block = a.op->getBlock();
  return block == b.op->getBlock() && (a.bytes <= small_bytes) != (b.bytes <= small_bytes) &&
         isa<LoopLikeOpInterface>(block->getParentOp()) && !block->getOps<MmaOp>().empty();
}

SharedMemoryPlan place(ArrayRef<Item> items, bool saves_barriers) {
  // The most strictly aligned go first, so that no gaps are left.
  std::multimap<std::pair<int64_t, int64_t>, Item, std::greater<>> sorted;
  for (const Item& item : items) sorted.insert({{item.alignment, item.bytes}, item});
  SharedMemoryPlan plan;
  std::vector<Item> placed;  // By offset.
  for (Item& item : llvm::make_second_range(sorted)) {
    for (const Item& other : placed) {
      if ((item.is_live_with(other) || (saves_barriers && are_better_apart(item, other))) &&
          other.offset < item.offset + item.bytes) {
        item.offset =
            std::max<int64_t>(item.offset, llvm::alignTo(other.offset + other.bytes, item.alignment));
      }
    }
    placed.insert(std::ranges::upper_bound(placed, item.offset, {}, &Item::offset), item);
    plan.offsets[item.op] = item.offset;
    plan.bytes = std::max(plan.bytes, item.offset + item.bytes);
  }
  return plan;
}

}  // namespace

ReceiveBuffer::ReceiveBuffer(SumPartsOp sum) {
  auto kernel = sum->getParentOfType<func::FuncOp>();
  const Layout layout = layout_of(sum.getType());
  const int64_t warps = count_of(layout.warps());
  mbarriers = 2 * mbarrier_bytes * warps;
  part = llvm::divideCeilSigned(4 * count_of(layout.registers()), packet) * packet * count_of(layout.lanes());
  const int64_t owned = llvm::divideCeilSigned(warps, std::max(owner_count(kernel), 1));
  bytes = mbarriers + (owned * (cluster_size(kernel) - 1) * part);
}

SharedMemoryPlan plan_shared_memory(func::FuncOp kernel) {
  const Overlays overlays = find_overlays(kernel);
  const std::vector<Item> items = collect_items(kernel, overlays);
  SharedMemoryPlan plan = place(items, /*saves_barriers=*/true);
  if (plan.bytes > architecture_of(kernel).shared_bytes()) plan = place(items, /*saves_barriers=*/false);
  for (const auto& [sum, spent] : overlays)
    plan.spent_offsets[sum] = plan.offsets[spent.first] + spent.second;
  return plan;
}

}  // namespace tilewright::compiler::gpu
