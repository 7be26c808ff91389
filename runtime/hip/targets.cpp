#include "runtime/hip/targets.h"

#include <algorithm>

namespace tilewright::detail::hip {

DeviceProperties GpuTarget::typical_device() const {
  return {.kind = DeviceKind::hip,
          .target = std::string(name),
          .processors = processors,
          .shared_bytes = shared_bytes};
}

const GpuTarget* find_target(std::string_view name) {
  const auto* found = std::ranges::find(gpu_targets, name, &GpuTarget::name);
  return found == gpu_targets.end() ? nullptr : found;
}

}  // namespace tilewright::detail::hip
