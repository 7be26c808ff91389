#include "runtime/cuda/targets.h"

#include <algorithm>

namespace tilewright::detail::cuda {

DeviceProperties GpuTarget::typical_device() const {
  return {.kind = DeviceKind::cuda,
          .target = std::string(name),
          .processors = processors,
          .shared_bytes = shared_bytes};
}

const GpuTarget* find_target(std::string_view name) {
  const auto* found = std::ranges::find(gpu_targets, name, &GpuTarget::name);
  return found == gpu_targets.end() ? nullptr : found;
}

const GpuTarget* target_for(int capability) {
  const GpuTarget* newest = nullptr;
  for (const GpuTarget& target : gpu_targets) {
    // The "a" stands for instructions that later GPUs lack.
    const bool runs =
        target.name.ends_with('a') ? target.capability == capability : target.capability <= capability;
    if (runs) newest = &target;
  }
  return newest;
}

}  // namespace tilewright::detail::cuda
