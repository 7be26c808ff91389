#pragma once

#include "tuner/workload.h"

namespace tilewright::kernels {

tuner::Reference matmul_reference(const tuner::HostMatrix& a, const tuner::HostMatrix& b,
                                  const tuner::Sample& sample);

}  // namespace tilewright::kernels
