#pragma once

#include "kernels/group_quant/kernel.h"

namespace tilewright::kernels {

/// For use in a kernel: `quantise_rows`, but INT8 is rounded as SGLang's per-token quantiser rounds it, to
/// nearest with halves away from zero.
Quantised quantise_tokens(const Tile& x, DType dtype);
/// The same for a part of each row. `magnitudes` is the greatest `row_magnitudes` of all the parts.
Quantised quantise_tokens(const Tile& x, const Tile& magnitudes, DType dtype);

/// Quantises each row of x[M, K] into q, and writes scales[M, 1]. Rows longer than `block_k` are read twice.
/// The operands are taken to have been checked.
Call bind_token_quant(int block_m, int block_k, const LaunchOptions& options, const TensorView& x,
                      const TensorView& q, const TensorView& scales);

}  // namespace tilewright::kernels
