// Cutting an entry down to a device's shared memory. It may come from another card, or from Triton, whose
// stages take less room than ours.
#pragma once

#include <algorithm>
#include <optional>

#include "tilewright/device.h"

namespace tilewright::kernels {

/// Nothing if that would leave no stage to fetch into while another is in use: a smaller tile is then better.
/// On an AMD GPU one is enough, since the others lie in registers.
template <typename Knobs>
std::optional<Knobs> with_stages_at_most(const DeviceProperties& device, Knobs knobs, int stages) {
  if (device.kind == DeviceKind::hip) return stages >= 1 ? std::optional(knobs) : std::nullopt;
  if (stages < std::min(knobs.num_stages, 2)) return std::nullopt;
  knobs.num_stages = std::min(knobs.num_stages, stages);
  return knobs;
}

}  // namespace tilewright::kernels
