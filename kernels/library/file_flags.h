// From a config file's name back to the kernel and flags that it is for.
#pragma once

#include <optional>
#include <string>

#include "kernels/library/library.h"
#include "runtime/config/problem.h"

namespace tilewright::kernels {

/// The flags with which `kernel` looks for this file on `device`, if there are any. Those that the name says
/// nothing about are as in `given`.
std::optional<Flags> flags_for_file(const LibraryKernel& kernel, const std::string& file_name,
                                    const DeviceProperties& device, const Flags& given);

}  // namespace tilewright::kernels
