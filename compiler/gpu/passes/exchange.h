// Moves data between threads, through shared memory.
#pragma once

#include "compiler/gpu/architecture.h"

namespace tilewright::compiler::gpu {

/// The tile in another layout, or in another shape as well.
Value exchange(ImplicitLocOpBuilder& builder, Value tile, RankedTensorType to);

/// Adds whatever exchanges an operation needs, now that its operands and results have their layouts.
/// It may be replaced. What is left needs only shuffles within a warp.
void move_data_for(Operation* op);

}  // namespace tilewright::compiler::gpu
