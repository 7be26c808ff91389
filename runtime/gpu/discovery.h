#pragma once

#include <string>
#include <vector>

#include "runtime/backend.h"

namespace tilewright::detail {

/// The GPUs of one vendor. Nothing in it is ever destroyed: device handles are valid for the life of the
/// process.
struct Discovery {
  std::vector<DeviceBackend*> devices;
  std::string problem;      ///< Why there are none.
  bool has_driver = false;  ///< Whether the vendor's driver is installed at all.
};

/// These open and start the vendor's driver, so each is called only once. They create no context.
Discovery discover_cuda();
Discovery discover_hip();

}  // namespace tilewright::detail
