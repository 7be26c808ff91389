// For a batch in which row t uses slot t % slots, and every adapter has the greatest rank. The weights'
// leading axes are merged.
#pragma once

#include <cstdint>
#include <span>

#include "tuner/workload.h"

namespace tilewright::kernels {

tuner::Reference lora_shrink_reference(const tuner::HostMatrix& x, const tuner::HostMatrix& weights,
                                       int slots, const tuner::Sample& sample);
tuner::Reference lora_expand_reference(const tuner::HostMatrix& x, const tuner::HostMatrix& weights,
                                       const tuner::HostMatrix& scalings, const tuner::HostMatrix& base,
                                       std::span<const std::int64_t> slice_offsets,
                                       const tuner::Sample& sample);

}  // namespace tilewright::kernels
