#include "compiler/gpu/analysis/prefetch.h"

#include "compiler/gpu/architecture.h"
#include "compiler/tile/passes.h"

namespace tilewright::compiler::gpu {
namespace {

constexpr int narrowest_copy_bytes = 4;
constexpr int64_t max_small_tile_bytes = 4096;

bool is_float_tile(Value value) { return tile::is_tile(value) && getElementTypeOrSelf(value).isFloat(); }

/// Whether a producer can work out by itself where and how often the load is made.
bool is_predictable(tile::LoadOp load, const MemoryUse& memory) {
  llvm::SetVector<Value> needed;
  const auto need_control = [&](Operation* op) {
    for (; op != nullptr; op = op->getParentOp()) needed.insert_range(tile::control_operands(op));
  };
  needed.insert_range(load->getOperands());
  need_control(load);
  for (std::size_t next = 0; next < needed.size(); ++next) {
    const Value value = needed[next];
    Operation* op = value.getDefiningOp();
    if (isa_and_present<MmaOp, tile::AtomicOp>(op)) return false;
    if (auto earlier = dyn_cast_or_null<tile::LoadOp>(op)) {
      // A float tile or a dot's operand may be in a ring itself, which only the computing warps read.
      const bool may_be_in_ring =
          is_float_tile(earlier) || llvm::any_of(earlier->getUsers(), llvm::IsaPred<WriteOp>);
      if (may_be_in_ring || memory.stores_to(earlier.getView()) > 0) return false;
    }
    need_control(op);
    needed.insert_range(tile::inputs_of(value));
  }
  return true;
}

/// Null if the load can be prefetched.
const char* obstacle_to(tile::LoadOp load, const MemoryUse& memory) {
  if (memory.stores_to(load.getView()) > 0) return "the kernel also writes that memory";
  if (memory.is_ordered()) return "an atomic orders the kernel's accesses";
  if (load.getFill()) return "its fill is not zero";
  if (copied_run(load) * tile::element_bytes(load.getType()) < narrowest_copy_bytes) {
    return "its rows are not contiguous and aligned to 4 bytes";
  }
  if (!is_predictable(load, memory)) return "its position, or a loop around it, depends on computed data";
  return nullptr;
}

const char* obstacle_to(tile::LoadOp load, WriteOp write, const MemoryUse& memory) {
  if (const char* obstacle = obstacle_to(load, memory)) return obstacle;
  if (llvm::count_if(write.getBuffer().getUsers(), llvm::IsaPred<WriteOp>) > 1) {
    return "its depth is not a multiple of 32 bytes";
  }
  const AccessAttr access = access_of(load);
  if (copied_run(load) > 1 && access.getMinor() != write.getBuffer().getType().getMinor()) {
    return "the dot needs it transposed";
  }
  return nullptr;
}

bool fits_tma_boxes(RankedTensorType tile, BufferType buffer) {
  const int64_t rows = tile.getDimSize(1 - buffer.getMinor());
  return buffer.getSwizzle() != 0 && (rows <= 256 || rows % 8 == 0);
}

llvm::MapVector<Operation*, Prefetch> find_operands(func::FuncOp kernel, const MemoryUse& memory) {
  llvm::MapVector<Operation*, Prefetch> operands;
  kernel.walk([&](WriteOp write) {
    auto load = write.getSource().getDefiningOp<tile::LoadOp>();
    if (!load || operands.contains(load)) return;
    if (llvm::any_of(write.getBuffer().getUsers(), llvm::IsaPred<ShiftOp>)) {
      operands.insert({load, {load, write}});
      return;
    }
    if (const char* obstacle = obstacle_to(load, write, memory)) {
      emitRemark(load.getLoc()) << "this load is not pipelined: " << obstacle;
      return;
    }
    const bool tma =
        access_of(load).getTma() && fits_tma_boxes(tile::tile_type(load), write.getBuffer().getType());
    if (!tma && architecture_of(load).has_tma()) {
      emitRemark(load.getLoc()) << "this load is copied by threads: TMA takes only plain tiles "
                                   "of an argument, aligned to 16 bytes";
    }
    operands.insert({load, {load, write, tma, true}});
  });
  return operands;
}

/// What is loaded once for a whole inner loop need not be far ahead, and a large one is not doubled. A batch
/// of steps must reach as far ahead as their operands do.
int outer_slots(const PrefetchGroup& group, int stages) {
  if (llvm::any_of(group.loads, [](const Prefetch& fetch) { return fetch.is_operand; })) return 1;
  const bool batched = llvm::any_of(group.loads, [](const Prefetch& fetch) { return fetch.write; });
  return 2 + (batched ? std::max(stages - 2, 0) / static_cast<int>(batched_steps) : 0);
}

}  // namespace

bool can_prefetch(tile::LoadOp load, const MemoryUse& memory) { return obstacle_to(load, memory) == nullptr; }

bool is_small(tile::LoadOp load) {
  return is_float_tile(load) &&
         tile::tile_type(load).getNumElements() * tile::element_bytes(load.getType()) <= max_small_tile_bytes;
}

int copied_run(tile::LoadOp load) {
  return load.getMask() ? access_of(load).getWhole() : access_of(load).getVector();
}

SmallVector<PrefetchGroup> find_prefetch_groups(func::FuncOp kernel) {
  const MemoryUse memory(kernel);
  const llvm::MapVector<Operation*, Prefetch> operands = find_operands(kernel, memory);
  llvm::SetVector<Block*> blocks;
  DenseSet<Block*> outer_blocks;
  for (const auto& [load, prefetch] : operands) {
    blocks.insert(load->getBlock());
    for (Operation* op = load->getParentOp(); op != kernel; op = op->getParentOp()) {
      blocks.insert(op->getBlock());
      if (isa<LoopLikeOpInterface>(op)) outer_blocks.insert(op->getBlock());
    }
  }

  SmallVector<PrefetchGroup> groups;
  for (Block* block : blocks) {
    const bool repeats = block->front().getParentOfType<LoopLikeOpInterface>() != nullptr;
    PrefetchGroup group;
    for (Operation& op : *block) {
      auto load = dyn_cast<tile::LoadOp>(op);
      if (operands.contains(&op)) {
        group.loads.push_back(operands.lookup(&op));
      } else if (load && repeats && is_small(load) && can_prefetch(load, memory)) {
        group.loads.push_back({load});
      }
      if (group.loads.empty() || (op.getNumRegions() == 0 && !isa<MmaOp>(op) && &op != &block->back()))
        continue;
      const int stages = tile::num_stages(kernel);
      if (repeats) group.slots = outer_blocks.contains(block) ? outer_slots(group, stages) : stages;
      groups.push_back(std::exchange(group, {}));
    }
  }
  return groups;
}

}  // namespace tilewright::compiler::gpu
