#pragma once

#include "tuner/workload.h"

namespace tilewright::kernels {

/// `inputs` are a, b, a_scale and b_scale.
tuner::Reference block_fp8_matmul_reference(std::span<const tuner::HostMatrix* const> inputs, int block_n,
                                            int block_k, const tuner::Sample& sample, DeviceKind device);

}  // namespace tilewright::kernels
