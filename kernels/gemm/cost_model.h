// What the matmuls' cost models share.
#pragma once

#include "kernels/gemm/shape.h"

namespace tilewright::kernels {

/// Whether four warps multiply together, from shared memory. Otherwise each does so alone, from registers.
bool multiplies_in_warp_groups(const DeviceProperties& device);
int usual_block_k(const MatmulShape& shape, const DeviceProperties& device);

/// A tile with fewer rows is padded to this many.
constexpr int shortest_tile = 16;

}  // namespace tilewright::kernels
