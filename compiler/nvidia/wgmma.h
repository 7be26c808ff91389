// WGMMA, on Hopper's tensor cores. A group of four warps multiplies 64 rows by up to 256 columns, from shared
// memory.
#pragma once

#include "compiler/gpu/lowering/instructions.h"

namespace tilewright::compiler::nvidia {

/// How a dot is cut into instructions.
struct WgmmaPlan {
  /// The result's axis that the instruction's 64 rows run along. With 1 the operands are swapped, which
  /// wastes nothing on a tile of 8, 16 or 32 rows.
  int row_axis = 0;
  int64_t row_groups = 1;
  int64_t column_groups = 1;
  int64_t row_passes = 1;
  int64_t column_passes = 1;
  int64_t columns = 8;  ///< Of one instruction.
  /// The product goes to temporary registers, and is then added to the accumulator.
  bool promoted = false;
  int64_t steps = 1;      ///< Instructions along the depth.
  int64_t run_steps = 1;  ///< The most of them that one product sums.

  int64_t accumulators() const { return row_passes * column_passes * columns / 2; }
  /// How many passes are in flight together.
  int64_t batch() const;
  int64_t registers() const { return accumulators() + (promoted ? batch() * columns / 2 : 0); }
  bool has_room_for_two_products() const;
  gpu::Flight flight() const;
  gpu::MatrixPlan describe(const gpu::DotShape& shape) const;
};

std::optional<WgmmaPlan> plan_wgmma(const gpu::DotShape& shape);
/// `last_product` passes temporary registers on from one call to the next.
gpu::Values emit_wgmma(gpu::Threads& threads, gpu::MmaOp mma, const WgmmaPlan& plan,
                       gpu::Values& last_product, const gpu::Turn& turn = {});
/// The same for a dot of one batch, in two halves. The caller waits for the product between them. Only a
/// promoted dot has the second.
gpu::Values start_wgmma(gpu::Threads& threads, gpu::MmaOp mma, const WgmmaPlan& plan,
                        const gpu::Values& spent, const gpu::Turn& turn);
gpu::Values add_wgmma(gpu::Threads& threads, gpu::MmaOp mma, const WgmmaPlan& plan,
                      const gpu::Values& product);

}  // namespace tilewright::compiler::nvidia
