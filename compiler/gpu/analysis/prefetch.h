#pragma once

#include "compiler/gpu/ir/dialect.h"

namespace tilewright::compiler::gpu {

/// A load that a producer can make ahead of the computing warps.
struct Prefetch {
  tile::LoadOp load;
  WriteOp write;  ///< For an operand of a dot, what puts it in its buffer; else null.
  bool bulk = false;
};

/// The loads that share one ring: those of one block with no loop or branch between them. Were there one,
/// its own ring could fill and stall the producer before this one's slot is complete.
struct PrefetchGroup {
  SmallVector<Prefetch> loads;
  int slots = 1;
};

/// Finds the operands of dots that can be prefetched, and the small float tiles, such as scales and biases,
/// that are loaded beside them or in the loops around them. Remarks on each operand that takes a slower path.
SmallVector<PrefetchGroup> find_prefetch_groups(func::FuncOp kernel);

}  // namespace tilewright::compiler::gpu
