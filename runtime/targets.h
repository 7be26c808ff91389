#pragma once

#include <string_view>

#include "tilewright/device.h"

namespace tilewright::detail {

/// What to choose configs for when compiling with no device. This machine's CPU, unless `target` is a GPU's.
DeviceProperties typical_device(std::string_view target);

}  // namespace tilewright::detail
