#pragma once

#include "kernels/matmul_tiling.h"
#include "tilewright/call.h"

namespace tilewright::kernels {

/// out[M, N] = a[M, K] times b[N, K] transposed, with one f32 scale for each 1 x scale_k block of `a` and
/// each scale_n x scale_k block of `b`. The operands are taken to have been checked.
Call bind_block_fp8_matmul(const MatmulTiling& tiling, const LaunchOptions& options, int scale_n, int scale_k,
                           const TensorView& a, const TensorView& b, const TensorView& a_scale,
                           const TensorView& b_scale, const TensorView& out);

}  // namespace tilewright::kernels
