#pragma once

#include "runtime/gpu/discovery.h"

namespace tilewright::detail::cuda {

/// Opens and starts the driver on the first call. Creates no context.
const gpu::Discovery& discover();

}  // namespace tilewright::detail::cuda
