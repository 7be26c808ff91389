#pragma once

#include <string_view>

#include "compiler/gpu_targets.h"
#include "tilewright/device.h"

namespace tilewright::detail {

using compiler::find_gpu_target;
using compiler::GpuTarget;

/// Whether it is one of NVIDIA's targets, whose code is PTX.
bool is_ptx_target(std::string_view target);
/// The newest target whose PTX a GPU of this compute capability runs. Null if it is too old for all.
const GpuTarget* target_for_capability(int capability);

/// What to choose configs for when compiling with no device. This machine's CPU, unless `target` is a GPU's.
DeviceProperties typical_device(std::string_view target);

}  // namespace tilewright::detail
