#pragma once

#include "kernels/gemm/tiling.h"
#include "tilewright/call.h"

namespace tilewright::kernels {

/// out[M, N] = a[M, K] times b[K, N], summed in f32. The operands are taken to have been checked.
Call bind_matmul(const MatmulTiling& tiling, const LaunchOptions& options, const TensorView& a,
                 const TensorView& b, const TensorView& out);

}  // namespace tilewright::kernels
