// `mma.sync`, on the tensor cores of Ampere and its heirs. A warp multiplies 16 rows by 8 columns, from
// registers.
#pragma once

#include "compiler/gpu/lowering/threads.h"
#include "compiler/nvidia/generation.h"

namespace tilewright::compiler::nvidia {

gpu::MatrixPlan plan_mma_sync(const gpu::DotShape& shape);
/// Where it has no FP8 form, FP8 operands are widened to f16 in registers.
gpu::Values emit_mma_sync(gpu::Threads& threads, gpu::MmaOp mma, const Generation& generation);

}  // namespace tilewright::compiler::nvidia
