#pragma once

#include <initializer_list>

#include "tilewright/dtype.h"

namespace tilewright::kernels {

inline constexpr std::initializer_list<DType> fp8_types = {e4m3fn, e5m2, e4m3fnuz, e5m2fnuz};

constexpr bool is_fnuz(DType dtype) { return dtype == e4m3fnuz || dtype == e5m2fnuz; }

}  // namespace tilewright::kernels
