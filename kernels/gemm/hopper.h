// The matmuls' cost model, default and search space on Hopper, as `MatmulShape` gives them.
#pragma once

#include "kernels/gemm/shape.h"

namespace tilewright::kernels::hopper {

double estimate(const MatmulShape& shape, const DeviceProperties& device, std::int64_t m,
                const MatmulKnobs& knobs);
MatmulKnobs model_choice(const MatmulShape& shape, const DeviceProperties& device, std::int64_t m);
std::vector<MatmulKnobs> candidates(const MatmulShape& shape, const DeviceProperties& device, std::int64_t m);
std::vector<MatmulKnobs> neighbours(const MatmulShape& shape, const DeviceProperties& device, std::int64_t m,
                                    const MatmulKnobs& leader);

/// In a chain of dependent launches, only the blocks' rings keep the memory busy between two matmuls. So a
/// small batch must use most of the multiprocessors, even if fewer are faster when it is timed alone.
bool suits_chain(const MatmulShape& shape, const DeviceProperties& device, std::int64_t m,
                 const MatmulTiling& tiling);

}  // namespace tilewright::kernels::hopper
