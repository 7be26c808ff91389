#pragma once

#include <initializer_list>
#include <map>
#include <string>

#include "tilewright/device.h"
#include "tilewright/dtype.h"

namespace tilewright::kernels {

struct LibraryKernel;

inline constexpr std::initializer_list<DType> fp8_types = {e4m3fn, e5m2, e4m3fnuz, e5m2fnuz};

constexpr bool is_fnuz(DType dtype) { return dtype == e4m3fnuz || dtype == e5m2fnuz; }

/// The kernel's flags, with the device's own FP8 for each that is not given and would be e4m3fn.
std::map<std::string, std::string> with_device_format(const LibraryKernel& kernel,
                                                      std::map<std::string, std::string> given,
                                                      const DeviceProperties& device);

}  // namespace tilewright::kernels
