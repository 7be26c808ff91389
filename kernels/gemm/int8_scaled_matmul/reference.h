#pragma once

#include "tuner/workload.h"

namespace tilewright::kernels {

/// `inputs` are a, b, and as rows a_scale, b_scale and any bias.
tuner::Reference int8_scaled_matmul_reference(std::span<const tuner::HostMatrix* const> inputs,
                                              const tuner::Sample& sample);

}  // namespace tilewright::kernels
