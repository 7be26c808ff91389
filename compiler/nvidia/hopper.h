#pragma once

#include "compiler/gpu/architecture.h"

namespace tilewright::compiler::nvidia {

/// sm_90a: the H100, H200 and H20.
const gpu::Architecture& hopper();

}  // namespace tilewright::compiler::nvidia
