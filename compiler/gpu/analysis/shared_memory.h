#pragma once

#include "compiler/gpu/ir/dialect.h"

namespace tilewright::compiler::gpu {

/// Where each buffer and ring goes. Buffers of one role that are never live together share memory.
struct SharedMemoryPlan {
  llvm::MapVector<Operation*, int64_t> offsets;
  int64_t bytes = 0;
};

SharedMemoryPlan plan_shared_memory(func::FuncOp kernel);

/// A ring has two signals for each slot: full and free.
constexpr int64_t signal_bytes = 8;

}  // namespace tilewright::compiler::gpu
