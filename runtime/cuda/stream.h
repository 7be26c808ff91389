#pragma once

#include "runtime/cuda/driver.h"
#include "runtime/gpu/stream.h"

namespace tilewright::detail::cuda {

using CudaStream = gpu::GpuStream<Driver>;

}  // namespace tilewright::detail::cuda
