// The register layouts that mma.sync and WGMMA share.
#pragma once

#include "compiler/gpu/lowering/placement.h"

namespace tilewright::compiler::nvidia {

/// One instruction sums this much of each row and column.
constexpr int64_t depth_bytes = 32;

/// Tensor cores keep only about 14 bits of an FP8 sum, so it moves to f32 after at most so many instructions.
constexpr int64_t fp8_steps = 128 / depth_bytes;

/// The layout of a left operand in registers, for a result whose rows lie along axis 0. Only for 16-bit
/// types, where it is the layout that an earlier dot's result has already.
std::optional<gpu::Layout> left_operand_layout(const gpu::DotShape& shape, const gpu::Layout& result);

/// The four words of such an operand that hold 16 rows from `row` on, for one step of the depth.
gpu::Values left_fragment(gpu::Threads& threads, Value tile, int64_t row, int64_t step);

}  // namespace tilewright::compiler::nvidia
