// The two products of a layer, over pairs sorted as routing.h says.
#pragma once

#include "kernels/moe/products.h"
#include "kernels/moe/routing.h"

namespace tilewright::kernels {

/// Each row of `out` is the activation of its token's product with the gate, times that with the other half
/// of `w1`. A tile takes `block_n` / 2 rows of each half. If `out` has scales, that must be the scale block.
Call bind_gate_up(const MatmulTiling& tiling, LaunchOptions options, const MoeScaling& scaling,
                  MoeActivation activation, const SortedPairs& sorted, const Scaled& x, const ExpertStack& w1,
                  const Scaled& out);

/// Quantises `hidden`, where the first product could not.
Call bind_requantising(const MoeScaling& scaling, const SortedPairs& sorted, const TensorView& hidden,
                       const Scaled& out);

/// The longest block of the second table. A program takes its row tiles in turn, while their weights are
/// cached, unless those are so deep that all programs' would not stay there.
inline int down_block_rows(const MatmulTiling& tiling, std::int64_t depth) {
  return depth > 1024 ? tiling.block_m : 4 * tiling.block_m;
}

/// Each row of `out` is that of `hidden` times its expert's matrix in `w2`, transposed.
Call bind_down(const MatmulTiling& tiling, const LaunchOptions& options, const MoeScaling& scaling,
               const SortedPairs& sorted, float routed_scaling, const Scaled& hidden, const ExpertStack& w2,
               const TensorView& out);

}  // namespace tilewright::kernels
