#pragma once

#include "tuner/workload.h"

namespace tilewright::kernels {

tuner::Reference quantised_values_reference(const tuner::HostMatrix& x, int group_size, DType quantised,
                                            const tuner::Sample& sample);
tuner::Reference group_scales_reference(const tuner::HostMatrix& x, int group_size, DType quantised,
                                        const tuner::Sample& sample);

}  // namespace tilewright::kernels
