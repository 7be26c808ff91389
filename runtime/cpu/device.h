#pragma once

#include "runtime/backend.h"

namespace tilewright::detail::cpu {

DeviceBackend& device();

/// Loads the image's shared object without writing it to any disk.
std::shared_ptr<const Executable> load_shared_object(const DeviceBackend& device, const KernelImage& image);

}  // namespace tilewright::detail::cpu
