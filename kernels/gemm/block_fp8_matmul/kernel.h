#pragma once

#include "kernels/gemm/tiling.h"
#include "tilewright/call.h"

namespace tilewright::kernels {

/// b[N, K], with one f32 scale for each scale_n x scale_k block.
struct BlockWeights {
  TensorView b;
  TensorView scale;
  int scale_n;
  int scale_k;
  bool is_constant = false;
};

/// out[M, N] = a[M, K] times the weights transposed, with one f32 scale for each 1 x scale_k block of `a`.
/// Both are FP8, or both i8. The operands are taken to have been checked.
Call bind_block_fp8_matmul(const MatmulTiling& tiling, const LaunchOptions& options, const TensorView& a,
                           const TensorView& a_scale, const BlockWeights& weights, const TensorView& out);

/// The same, but quantises x[M, K] to `dtype` as it goes. The tiling's step must be scale_k.
Call bind_block_fp8_linear(const MatmulTiling& tiling, const LaunchOptions& options, const TensorView& x,
                           DType dtype, const BlockWeights& weights, const TensorView& out);

}  // namespace tilewright::kernels
