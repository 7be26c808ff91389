#pragma once

#include <string>
#include <vector>

#include "runtime/backend.h"

namespace tilewright::detail::gpu {

/// The GPUs of one vendor. Nothing in it is ever destroyed: device handles are valid for the life of the
/// process.
struct Discovery {
  std::vector<DeviceBackend*> devices;
  std::string problem;      ///< Why there are none.
  bool has_driver = false;  ///< Whether the vendor's driver is installed at all.
};

}  // namespace tilewright::detail::gpu
