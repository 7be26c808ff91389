#pragma once

#include "compiler/gpu/ir/dialect.h"

namespace tilewright::compiler::gpu {

/// A load that a producer can make ahead of the computing warps.
struct Prefetch {
  tile::LoadOp load;
  WriteOp write;  ///< For an operand of a dot, what puts it in its buffer; else null.
  bool bulk = false;
};

/// The loads that share one ring: those of one block with no dot, loop or branch between them. A loop's own
/// ring could fill, and stall the producer before this one's slot is complete; and each dot frees its own.
struct PrefetchGroup {
  SmallVector<Prefetch> loads;
  int slots = 1;
};

/// The elements that a thread copies at once. A copy can stop at a view's edge, but cannot follow a mask.
int copied_run(tile::LoadOp load);

/// Finds the operands of dots that can be prefetched, and the small float tiles, such as scales and biases,
/// that are loaded beside them or in the loops around them. Remarks on each operand that takes a slower path.
SmallVector<PrefetchGroup> find_prefetch_groups(func::FuncOp kernel);

}  // namespace tilewright::compiler::gpu
