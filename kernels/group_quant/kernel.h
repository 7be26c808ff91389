#pragma once

#include "tilewright/call.h"

namespace tilewright::kernels {

/// Quantises each run of `group_size` columns of x[M, K] into q, and writes its scale. A program takes
/// `block_m` rows of one group at a time. The operands are taken to have been checked.
Call bind_group_quant(int block_m, const LaunchOptions& options, int group_size, const TensorView& x,
                      const TensorView& q, const TensorView& scales);

}  // namespace tilewright::kernels
