// The matmuls' cost model, default and search space on Hopper, as `MatmulShape` gives them.
#pragma once

#include "kernels/gemm/shape.h"

namespace tilewright::kernels::hopper {

/// The deepest ring, up to `knobs.num_stages`, that leaves room for all else that the compiler may want.
int stages_that_fit(const MatmulShape& shape, const DeviceProperties& device, MatmulKnobs knobs);

MatmulKnobs model_choice(const MatmulShape& shape, const DeviceProperties& device, std::int64_t m);
std::vector<MatmulKnobs> candidates(const MatmulShape& shape, const DeviceProperties& device, std::int64_t m);
std::vector<MatmulKnobs> neighbours(const MatmulShape& shape, const DeviceProperties& device, std::int64_t m,
                                    const MatmulKnobs& leader);

}  // namespace tilewright::kernels::hopper
