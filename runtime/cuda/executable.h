#pragma once

#include "runtime/cuda/device.h"

namespace tilewright::detail::cuda {

/// Loads the cubin, or the PTX if the driver rejects that. Needs a current context on `device`, but the
/// result can be launched in any other.
std::shared_ptr<const Executable> load_kernel(CudaDevice& device, const KernelImage& image);

}  // namespace tilewright::detail::cuda
