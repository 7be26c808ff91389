#pragma once

#include "compiler/gpu/analysis/memory_use.h"
#include "compiler/gpu/ir/dialect.h"

namespace tilewright::compiler::gpu {

/// A load that a producer can make ahead of the computing warps.
struct Prefetch {
  tile::LoadOp load;
  WriteOp write;  ///< What puts it in its buffer, if it has one.
  BufferType buffer;
  bool tma = false;
  bool is_operand = false;    ///< Of a dot, or else as large as one.
  bool may_be_plain = false;  ///< Its pointers could prove to be a block of a matrix, which TMA can fetch.
};

/// The loads that share one ring: those of one block with no dot, loop or branch between them. A loop's own
/// ring could fill, and stall the producer before this one's slot is complete; and each dot frees its own.
struct PrefetchGroup {
  SmallVector<Prefetch> loads;
  int slots = 1;
};

/// The steps whose small loads are made at once. Four f32 scales are the widest copy.
constexpr int64_t batched_steps = 4;

/// The loads that a position, a branch or a loop's end is worked out from. A producer makes those for itself.
DenseSet<Operation*> find_steering(func::FuncOp kernel);

bool can_prefetch(tile::LoadOp load, const MemoryUse& memory);
/// Whether it is a float tile that is small enough to travel in a ring although it is no dot's operand.
bool is_small(tile::LoadOp load);

/// The elements that a thread copies at once. A copy can stop at a view's edge, but cannot follow a mask.
int copied_run(tile::LoadOp load);

/// Finds the operands of dots that can be prefetched, whatever else is loaded in a loop beside a dot, and the
/// small float tiles, such as biases, of the loops around. Remarks on each that takes a slower path.
SmallVector<PrefetchGroup> find_prefetch_groups(func::FuncOp kernel);

}  // namespace tilewright::compiler::gpu
