#pragma once

#include "tuner/workload.h"

namespace tilewright::kernels {

/// Exact, since each step is one correctly rounded operation. The scales, and FP8 values, are those of a
/// group as long as the row.
tuner::Reference token_int8_reference(const tuner::HostMatrix& x, const tuner::Sample& sample);

}  // namespace tilewright::kernels
