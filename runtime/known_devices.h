// GPUs by name, for choosing configs and compiling on a machine that has none.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "tilewright/device.h"

namespace tilewright::detail {

/// A maker's figures for dense arithmetic, or zeros where we lack them.
struct Peaks {
  double teraflops_16_bit = 0;
  double teraflops_8_bit = 0;
  double gigabytes_per_second = 0;
};
Peaks peaks_of(std::string_view device_name);

/// As each would describe itself, apart from its memory.
const std::vector<DeviceProperties>& known_devices();
/// Case does not matter, an underscore stands for a space, and the maker's name may be left out. So may the
/// last words, if no other name begins alike.
std::optional<DeviceProperties> find_known_device(std::string_view name);
/// That of a GPU for which SGLang or vLLM has config files, but the compiler no target.
std::optional<std::string_view> unsupported_architecture(std::string_view name);

/// A device that has these properties, and streams, but no memory or kernels. Each call makes a new one.
Device absent_device(DeviceProperties properties);

}  // namespace tilewright::detail
