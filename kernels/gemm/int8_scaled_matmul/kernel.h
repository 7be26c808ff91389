#pragma once

#include <optional>

#include "kernels/gemm/tiling.h"
#include "tilewright/call.h"

namespace tilewright::kernels {

/// out[M, N] = a[M, K] times b[N, K] transposed, summed in i32, times a_scale[M] and b_scale[N], plus
/// bias[N]. The operands are taken to have been checked.
Call bind_int8_scaled_matmul(const MatmulTiling& tiling, const LaunchOptions& options, const TensorView& a,
                             const TensorView& b, const TensorView& a_scale, const TensorView& b_scale,
                             const std::optional<TensorView>& bias, const TensorView& out);

}  // namespace tilewright::kernels
