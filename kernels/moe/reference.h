#pragma once

#include "kernels/moe/shape.h"
#include "tuner/workload.h"

namespace tilewright::kernels {

/// The weights and their scales have their first two axes merged. With no scales, those are null.
struct MoeInputs {
  const tuner::HostMatrix *x, *w1, *w2, *w1_scale, *w2_scale, *experts, *weights;
};

/// With the kernel's stated roundings: of the quantised activations, of the 16-bit rows between the products,
/// and of each expert's result.
tuner::Reference moe_reference(const MoeShape& shape, MoeActivation activation, const MoeInputs& inputs,
                               const tuner::Sample& sample, DeviceKind device);

}  // namespace tilewright::kernels
