// A whole layer in two launches, for batches so small that an expert seldom has two tokens.
//
// Nothing is sorted: the pairs of a token and an expert lie token by token, and each reads its own weights.
// Both launches quantise their left operand themselves.
#pragma once

#include "kernels/moe/products.h"

namespace tilewright::kernels {

/// Each row of `hidden` is a pair's, as `bind_gate_up` has it, or zeros if its expert is not here.
/// `tiling.block_m` is 1.
Call bind_unsorted_gate_up(const MatmulTiling& tiling, const LaunchOptions& options,
                           const MoeScaling& scaling, MoeActivation activation, const TensorView& experts,
                           const TensorView& x, const ExpertStack& w1, const TensorView& hidden);

/// The second product and the weighted sum. A tile has all of a token's pairs, whatever `tiling.block_m` is.
Call bind_unsorted_down(const MatmulTiling& tiling, const LaunchOptions& options, const MoeScaling& scaling,
                        const MoeRouting& routing, float routed_scaling, const TensorView& hidden,
                        const ExpertStack& w2, const TensorView& out);

}  // namespace tilewright::kernels
