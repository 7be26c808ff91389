#pragma once

#include <string>
#include <vector>

#include "runtime/backend.h"

namespace tilewright::detail::cuda {

struct Discovery {
  std::vector<DeviceBackend*> devices;
  std::string problem;      ///< Why there are none.
  bool has_driver = false;  ///< Whether libcuda.so.1 is installed at all.
};

/// Opens and starts the driver on the first call. Creates no context.
const Discovery& discover();

}  // namespace tilewright::detail::cuda
