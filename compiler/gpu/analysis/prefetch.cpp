#include "compiler/gpu/analysis/prefetch.h"

#include "compiler/gpu/architecture.h"
#include "compiler/tile/passes.h"

namespace tilewright::compiler::gpu {
namespace {

constexpr int narrowest_copy_bytes = 4;
constexpr int64_t max_small_tile_bytes = 4096;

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
      // A dot's operand may be in a ring itself, which only the computing warps read.
      const bool may_be_in_ring = llvm::any_of(earlier->getUsers(), llvm::IsaPred<WriteOp>);
      if (may_be_in_ring || memory.stores_to(earlier.getView()) > 0) return false;
    }
    need_control(op);
    needed.insert_range(tile::inputs_of(value));
  }
  return true;
}

/// Null if the load can be prefetched.
const char* obstacle_to(tile::LoadOp load, const MemoryUse& memory) {
  if (memory.stores_to(load.getView()) > 0)
    return "the kernel also writes that memory; write to another argument";
  if (memory.is_ordered())
    return "an atomic orders the kernel's accesses; make it relaxed, or move it to another kernel";
  if (load.getFill()) return "its fill is not zero; load with zeros, and select afterwards";
  if (copied_run(load) * tile::element_bytes(load.getType()) < narrowest_copy_bytes) {
    return "its rows are not contiguous and aligned to 4 bytes; pad them, or promise it with multiple_of";
  }
  if (!is_predictable(load, memory))
    return "its position, or a loop around it, depends on a dot, an atomic, or memory that the kernel writes";
  return nullptr;
}

const char* obstacle_to(tile::LoadOp load, WriteOp write, const MemoryUse& memory) {
  if (const char* obstacle = obstacle_to(load, memory)) return obstacle;
  if (llvm::count_if(write.getBuffer().getUsers(), llvm::IsaPred<WriteOp>) > 1) {
    return "its depth is not a multiple of 32 bytes; take a longer step";
  }
  const AccessAttr access = access_of(load);
  if (copied_run(load) > 1 && access.getMinor() != write.getBuffer().getType().getMinor()) {
    return "the dot needs it transposed; store it contiguous along the depth";
  }
  return nullptr;
}

bool fits_tma_boxes(RankedTensorType tile, BufferType buffer) {
  const int64_t rows = tile.getDimSize(1 - buffer.getMinor());
  return buffer.getSwizzle() != 0 && (rows <= max_box_rows || rows % 8 == 0);
}

bool may_be_plain(tile::LoadOp load, BufferType buffer) {
  return load.elements().by_offsets() && architecture_of(load).has_tma() &&
         fits_tma_boxes(tile::tile_type(load), buffer) && access_of(load).getMinor() == buffer.getMinor() &&
         load->getParentOfType<LoopLikeOpInterface>() &&
         access_of(load).getVector() * tile::element_bytes(load.getType()) == 16;
}

/// Null for a gather, which has no faster way.
const char* obstacle_to_tma(tile::LoadOp load, Value buffer) {
  const bool is_exact_f32 = llvm::any_of(buffer.getUsers(), [](Operation* user) {
    auto mma = dyn_cast<MmaOp>(user);
    return mma && !architecture_of(mma).plan_dot(dot_shape_of(mma));
  });
  if (load.elements().by_offsets()) {
    return may_be_plain(load, cast<BufferType>(buffer.getType())) ||
                   !load->getParentOfType<LoopLikeOpInterface>()
               ? nullptr
               : "its pointers do not count along rows of 32 bytes or more; lay the operand out so";
  }
  if (llvm::any_of(load.getCoordinates(), tile::is_tile)) return nullptr;
  if (access_of(load).getVector() * tile::element_bytes(load.getType()) < 16)
    return "its rows are not known to start on multiples of 16 bytes; pad them, or promise it with "
           "multiple_of";
  if (access_of(load).getTma() && is_exact_f32)
    return "TMA serves only the tensor cores' dots; ask for Precision::tf32";
  if (access_of(load).getTma())
    return "TMA takes rows of 32 bytes or more, and over 256 of them only in eights";
  if (!architecture_of(load).has_device_maps())
    return "on this target TMA takes only the views that are the kernel's arguments";
  return "TMA takes a view that the kernel makes only for tiles of 16 KB or more in a loop, with i32 "
         "extents, and "
         "strides that cannot be negative, as those of maximum(stride, 0)";
}

llvm::MapVector<Operation*, Prefetch> find_operands(func::FuncOp kernel, const MemoryUse& memory) {
  llvm::MapVector<Operation*, Prefetch> operands;
  kernel.walk([&](WriteOp write) {
    auto load = write.getSource().getDefiningOp<tile::LoadOp>();
    if (!load || operands.contains(load)) return;
    if (llvm::any_of(write.getBuffer().getUsers(), llvm::IsaPred<ShiftOp>)) {
      operands.insert({load, {load, write, write.getBuffer().getType()}});
      return;
    }
    if (const char* obstacle = obstacle_to(load, write, memory)) {
      emitRemark(load.getLoc()) << "this load is not pipelined: " << obstacle;
      return;
    }
    const bool tma =
        access_of(load).getTma() && fits_tma_boxes(tile::tile_type(load), write.getBuffer().getType());
    if (const char* obstacle =
            !tma && architecture_of(load).has_tma() ? obstacle_to_tma(load, write.getBuffer()) : nullptr)
      emitRemark(load.getLoc()) << "this load is copied by threads: " << obstacle;
    operands.insert({load,
                     {load, write, write.getBuffer().getType(), tma, true,
                      may_be_plain(load, write.getBuffer().getType())}});
  });
  return operands;
}

/// Whether it is a step of a loop in which a dot comes round again and again.
bool is_step_with_dot(Block* block) {
  Operation* loop = block->front().getParentOfType<LoopLikeOpInterface>();
  return loop != nullptr && !loop->hasAttr(tile::independent_attribute) && !block->getOps<MmaOp>().empty();
}

/// A load that travels as it lies in memory. What is done with it is done when the slot is read.
Prefetch raw(tile::LoadOp load) {
  const RankedTensorType tile = tile::tile_type(load);
  const int minor = access_of(load).getMinor();
  const bool has_few_columns = tile.getDimSize(minor) * tile::element_bytes(tile) < 32;
  if (tile.getRank() != 2 || has_few_columns || tile.getDimSize(1 - minor) % 8 != 0 ||
      (is_small(load) && !is_step_with_dot(load->getBlock()))) {
    const bool is_large = tile.getNumElements() * tile::element_bytes(tile) > max_small_tile_bytes;
    return {load, nullptr, BufferType::plain(tile, minor), false, is_large};
  }
  const BufferType buffer = BufferType::swizzled(tile, minor, tile.getDimSize(minor));
  return {load,   nullptr,
          buffer, access_of(load).getTma() && fits_tma_boxes(tile, buffer),
          true,   may_be_plain(load, buffer)};
}

/// Adds the loads that reach a dot through other operations, or that only lie beside one.
void add_raw_loads(func::FuncOp kernel, const MemoryUse& memory, const DenseSet<Operation*>& steering,
                   llvm::MapVector<Operation*, Prefetch>& found) {
  kernel.walk([&](tile::LoadOp load) {
    if (!tile::is_tile(load) || steering.contains(load) || !is_step_with_dot(load->getBlock()) ||
        llvm::any_of(load->getUsers(), llvm::IsaPred<WriteOp>))
      return;
    const char* obstacle = obstacle_to(load, memory);
    if (obstacle == nullptr && !take_spare_memory(load))
      obstacle = "shared memory has no room for it; use fewer stages or a smaller tile";
    if (obstacle != nullptr) {
      if (!is_small(load)) emitRemark(load.getLoc()) << "this load is not pipelined: " << obstacle;
      return;
    }
    found.insert({load, raw(load)});
  });
}

/// What is loaded once for a whole inner loop need not be far ahead, and a large one is not doubled. A batch
/// of steps must reach as far ahead as their operands do.
int outer_slots(const PrefetchGroup& group, int stages) {
  if (llvm::any_of(group.loads, [](const Prefetch& fetch) { return fetch.is_operand; })) return 1;
  const bool batched = llvm::any_of(group.loads, [](const Prefetch& fetch) { return fetch.write; });
  return 2 + (batched ? std::max(stages - 2, 0) / static_cast<int>(batched_steps) : 0);
}

}  // namespace

DenseSet<Operation*> find_steering(func::FuncOp kernel) {
  SmallVector<Value> steering;
  kernel.walk([&](Operation* op) {
    steering.append(tile::control_operands(op));
    if (isa<tile::LoadOp>(op)) llvm::append_range(steering, op->getOperands());
  });
  DenseSet<Operation*> loads;
  tile::depends_on(steering, [&](Value value) {
    if (auto load = value.getDefiningOp<tile::LoadOp>()) loads.insert(load);
    return false;
  });
  return loads;
}

bool can_prefetch(tile::LoadOp load, const MemoryUse& memory) { return obstacle_to(load, memory) == nullptr; }

bool is_small(tile::LoadOp load) {
  return tile::is_tile(load) && getElementTypeOrSelf(load.getType()).isFloat() &&
         tile::tile_type(load).getNumElements() * tile::element_bytes(load.getType()) <= max_small_tile_bytes;
}

int copied_run(tile::LoadOp load) {
  return load.getMask() && !access_of(load).getChecked() ? access_of(load).getWhole()
                                                         : access_of(load).getVector();
}

SmallVector<PrefetchGroup> find_prefetch_groups(func::FuncOp kernel) {
  const MemoryUse memory(kernel);
  llvm::MapVector<Operation*, Prefetch> operands = find_operands(kernel, memory);
  const DenseSet<Operation*> steering = find_steering(kernel);
  add_raw_loads(kernel, memory, steering, operands);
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
      } else if (load && repeats && is_small(load) && !steering.contains(load) &&
                 can_prefetch(load, memory)) {
        group.loads.push_back(raw(load));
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
