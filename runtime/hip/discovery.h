#pragma once

#include "runtime/gpu/discovery.h"

namespace tilewright::detail::hip {

/// Opens and starts libamdhip64 on the first call.
const gpu::Discovery& discover();

}  // namespace tilewright::detail::hip
