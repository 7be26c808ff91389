// The AMD GPUs that the compiler has a target for.
#pragma once

#include <array>
#include <string_view>

#include "tilewright/device.h"

namespace tilewright::detail::hip {

struct GpuTarget {
  std::string_view name;
  int shared_bytes;  ///< The most LDS that one block may have.
  int processors;    ///< Of a typical GPU, for choosing a config where there is no device.

  DeviceProperties typical_device() const;
};

/// Oldest first.
inline constexpr std::array gpu_targets = {
    GpuTarget{"gfx90a", 65536, 110},   // One die of an MI250X
    GpuTarget{"gfx942", 65536, 304},   // MI300X
    GpuTarget{"gfx950", 163840, 256},  // MI350X
};

/// Null if there is none of that name.
const GpuTarget* find_target(std::string_view name);

}  // namespace tilewright::detail::hip
