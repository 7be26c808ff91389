// The passes that all GPU targets share. pipeline.cpp has their order. Each one's file opens with some IR,
// shortened: before it on the left, and after it on the right.
#pragma once

#include "compiler/gpu/architecture.h"

namespace tilewright::compiler::gpu {

/// Shares the steps of a split or side-by-side loop among the blocks of a cluster.
LogicalResult form_clusters(func::FuncOp kernel);

/// Writes a loop out twice if its weights could lie either way.
LogicalResult version_loops(func::FuncOp kernel);

/// Gives each load and store of a tile its `AccessAttr`.
LogicalResult classify_accesses(func::FuncOp kernel);

/// For a pass that is run by hand: fails, saying so, unless that has been done.
LogicalResult require_accesses(func::FuncOp kernel);

/// Turns each `tile.dot` into a `tile_gpu.mma` on shared buffers, which its operands are written to.
LogicalResult stage_operands(func::FuncOp kernel);

/// Has each loop that no producer warps will serve load its tiles some steps before their use.
LogicalResult prefetch_to_registers(func::FuncOp kernel);
/// Has each loop with a dot load a step ahead the scalars that no ring brings it.
LogicalResult prefetch_scalars(func::FuncOp kernel);

/// Has a loop round a large dot load its scales for several steps at once.
LogicalResult batch_small_loads(func::FuncOp kernel);

/// Replaces the loads that can run ahead by copies into rings, and specialises the warps into partitions.
LogicalResult build_rings(func::FuncOp kernel);

/// Gives each tile a layout. Where two meet that differ, the tile goes through shared memory.
LogicalResult assign_layouts(func::FuncOp kernel);

/// After a split loop, deals the warps out among the blocks, unless they need one another's sums.
LogicalResult choose_owners(func::FuncOp kernel);

/// Moves the shuffles of a running sum to after its loop.
LogicalResult defer_lane_sums(func::FuncOp kernel);

/// Has the second of a loop's two chained dots run under the next step's work.
LogicalResult skew_dots(func::FuncOp kernel);

/// Has two warp groups take turns at the dots whose left operands they work out.
LogicalResult take_turns(func::FuncOp kernel);

/// Sends through shared memory the stores that would be poorly coalesced from registers.
LogicalResult stage_stores(func::FuncOp kernel);

/// Places buffers and rings, and refuses a kernel that needs more shared memory than there is.
LogicalResult allocate_shared_memory(func::FuncOp kernel);

/// Puts a barrier wherever threads of one partition could otherwise race.
LogicalResult insert_barriers(func::FuncOp kernel);

/// Starts each of a run of dots on one accumulator before the last has ended.
LogicalResult queue_dots(func::FuncOp kernel);

}  // namespace tilewright::compiler::gpu
