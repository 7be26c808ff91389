#include "runtime/targets.h"

namespace tilewright::detail {

using compiler::Vendor;

bool is_ptx_target(std::string_view target) {
  const GpuTarget* gpu = find_gpu_target(target);
  return gpu != nullptr && gpu->vendor == Vendor::nvidia;
}

const GpuTarget* target_for_capability(int capability) {
  const GpuTarget* newest = nullptr;
  for (const GpuTarget& target : compiler::gpu_targets) {
    // The "a" stands for instructions that later GPUs lack.
    const bool runs =
        target.name.ends_with('a') ? target.generation == capability : target.generation <= capability;
    if (target.vendor == Vendor::nvidia && runs) newest = &target;
  }
  return newest;
}

DeviceProperties typical_device(std::string_view target) {
  const GpuTarget* gpu = find_gpu_target(target);
  if (gpu == nullptr) return Device::cpu().properties();
  return {.kind = gpu->vendor == Vendor::nvidia ? DeviceKind::cuda : DeviceKind::hip,
          .target = std::string(gpu->name),
          .processors = gpu->processors,
          .shared_bytes = gpu->shared_bytes};
}

}  // namespace tilewright::detail
