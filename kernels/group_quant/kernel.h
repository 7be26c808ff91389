#pragma once

#include "tilewright/call.h"
#include "tilewright/tile.h"

namespace tilewright::kernels {

/// A matrix that stands for `values` times `scales`, which has one column.
struct Quantised {
  Tile values;
  Tile scales;
};

/// For use in a kernel: gives each row of `x` a scale.
Quantised quantise_rows(const Tile& x, DType dtype);

/// Quantises each run of `group_size` columns of x[M, K] into q, and writes its scale. A program takes
/// `block_m` rows of one group at a time. The operands are taken to have been checked.
Call bind_group_quant(int block_m, const LaunchOptions& options, int group_size, const TensorView& x,
                      const TensorView& q, const TensorView& scales);

}  // namespace tilewright::kernels
