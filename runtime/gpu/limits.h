#pragma once

#include "runtime/backend.h"

namespace tilewright::detail::gpu {

/// Throws `ResourceError` if the kernel needs more than the device has.
void check_shared_memory(const DeviceProperties& device, const KernelImage& image);
[[noreturn]] void throw_block_does_not_fit(const DeviceProperties& device, const std::string& kernel,
                                           const KernelReport& report);

}  // namespace tilewright::detail::gpu
