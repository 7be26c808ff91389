#include "runtime/targets.h"

#include "runtime/cuda/targets.h"
#include "runtime/hip/targets.h"

namespace tilewright::detail {

DeviceProperties typical_device(std::string_view target) {
  if (const cuda::GpuTarget* gpu = cuda::find_target(target)) return gpu->typical_device();
  if (const hip::GpuTarget* gpu = hip::find_target(target)) return gpu->typical_device();
  return Device::cpu().properties();
}

}  // namespace tilewright::detail
