#include "runtime/gpu/limits.h"

#include <fmt/format.h>

#include "tilewright/error.h"

namespace tilewright::detail::gpu {

void check_shared_memory(const DeviceProperties& device, const KernelImage& image) {
  if (image.launch.shared_bytes <= device.shared_bytes) return;
  throw ResourceError(
      fmt::format("{} needs {} B of shared memory; {} has {} B. Use fewer stages or a smaller tile.",
                  image.name, image.launch.shared_bytes, device.name, device.shared_bytes));
}

void throw_block_does_not_fit(const DeviceProperties& device, const std::string& kernel,
                              const KernelReport& report) {
  throw ResourceError(
      fmt::format("{}: a block of {} threads with {} registers each and {} B of shared memory does not fit "
                  "on {}. Use fewer warps or a smaller tile.",
                  kernel, report.threads, report.registers, report.shared_bytes, device.name));
}

}  // namespace tilewright::detail::gpu
