#pragma once

#include "compiler/gpu/ir/dialect.h"

namespace tilewright::compiler::gpu {

/// Where each buffer and ring goes. Buffers of one partition that are never live together share memory.
struct SharedMemoryPlan {
  llvm::MapVector<Operation*, int64_t> offsets;
  DenseMap<Operation*, int64_t> spent_offsets;  ///< As for `tile_gpu.sum_parts`.
  int64_t bytes = 0;
};

SharedMemoryPlan plan_shared_memory(func::FuncOp kernel);

/// A ring has two mbarriers for each slot: full and free.
constexpr int64_t mbarrier_bytes = 8;

/// Where a block receives the parts of a sum: two mbarriers for each warp, then, for each warp that the block
/// owns, a part from each other block. A part is rows of one packet from each lane. All sizes are in bytes.
struct ReceiveBuffer {
  static constexpr int64_t packet = 16;

  explicit ReceiveBuffer(SumPartsOp sum);
  int64_t mbarriers;
  int64_t part;
  int64_t bytes;
};

}  // namespace tilewright::compiler::gpu
