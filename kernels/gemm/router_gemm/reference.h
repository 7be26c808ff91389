#pragma once

#include "tuner/workload.h"

namespace tilewright::kernels {

/// `inputs` are x, the weight, and for atomic sums what the output held before.
tuner::Reference router_gemm_reference(std::span<const tuner::HostMatrix* const> inputs,
                                       const tuner::Sample& sample);

}  // namespace tilewright::kernels
