// GPUs by name, for choosing configs and compiling on a machine that has none.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "tilewright/device.h"

namespace tilewright::detail {

/// As each would describe itself, apart from its memory.
const std::vector<DeviceProperties>& known_devices();
/// Case does not matter, an underscore stands for a space, and the maker's name may be left out.
std::optional<DeviceProperties> find_known_device(std::string_view name);

/// A device that has these properties, and streams, but no memory or kernels. Each call makes a new one.
Device absent_device(DeviceProperties properties);

}  // namespace tilewright::detail
