// The matmuls' default and search space on AMD GPUs, as `MatmulShape` gives them.
#pragma once

#include "kernels/gemm/shape.h"

namespace tilewright::kernels::amd {

MatmulKnobs model_choice(const MatmulShape& shape, const DeviceProperties& device, std::int64_t m);
std::vector<MatmulKnobs> candidates(const MatmulShape& shape, const DeviceProperties& device, std::int64_t m);
std::vector<MatmulKnobs> neighbours(const MatmulShape& shape, const DeviceProperties& device, std::int64_t m,
                                    const MatmulKnobs& leader);

}  // namespace tilewright::kernels::amd
