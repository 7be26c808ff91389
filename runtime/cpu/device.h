#pragma once

#include "runtime/backend.h"

namespace tilewright::detail::cpu {

DeviceBackend& device();

}  // namespace tilewright::detail::cpu
