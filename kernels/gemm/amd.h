// The matmuls' default and search space on AMD GPUs, as `MatmulShape` gives them.
#pragma once

#include "kernels/gemm/shape.h"

namespace tilewright::kernels::amd {

/// LDS holds one step, however many stages there are.
bool fits(const MatmulShape& shape, const DeviceProperties& device, const MatmulTiling& tiling);

MatmulKnobs model_choice(const MatmulShape& shape, const DeviceProperties& device, std::int64_t m);
std::vector<MatmulKnobs> candidates(const MatmulShape& shape, const DeviceProperties& device, std::int64_t m);
std::vector<MatmulKnobs> neighbours(const MatmulShape& shape, const DeviceProperties& device, std::int64_t m,
                                    const MatmulKnobs& leader);

}  // namespace tilewright::kernels::amd
