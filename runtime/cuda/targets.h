// The NVIDIA GPUs that the compiler has a target for.
#pragma once

#include <array>
#include <string_view>

#include "tilewright/device.h"

namespace tilewright::detail::cuda {

struct GpuTarget {
  std::string_view name;
  int capability;    ///< 86 for 8.6.
  int shared_bytes;  ///< The most that one block may have.
  int processors;    ///< Of a typical GPU, for choosing a config where there is no device.
  std::string_view for_old_drivers = {};  ///< The target to take if a kernel's PTX is too new.

  DeviceProperties typical_device() const;
};

/// Oldest first.
inline constexpr std::array gpu_targets = {
    GpuTarget{"sm_80", 80, 166912, 108},            // A100
    GpuTarget{"sm_86", 86, 101376, 84},             // A40
    GpuTarget{"sm_89", 89, 101376, 142, "sm_86"},   // L40S
    GpuTarget{"sm_90a", 90, 232448, 132, "sm_80"},  // H100
    GpuTarget{"sm_100", 100, 232448, 148},          // B200
    GpuTarget{"sm_120", 120, 101376, 170},          // RTX 5090
};

/// Null if there is none of that name.
const GpuTarget* find_target(std::string_view name);
/// The newest target whose PTX such a GPU runs. Null if it is too old for all.
const GpuTarget* target_for(int capability);

}  // namespace tilewright::detail::cuda
