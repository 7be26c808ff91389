#pragma once

#include <initializer_list>
#include <string>

#include "tilewright/dtype.h"

namespace tilewright::kernels {

inline constexpr std::initializer_list<DType> fp8_types = {e4m3fn, e5m2, e4m3fnuz, e5m2fnuz};

constexpr bool is_fnuz(DType dtype) { return dtype == e4m3fnuz || dtype == e5m2fnuz; }
/// Why operands of these types cannot be multiplied, or nothing if they can.
std::string refuse_mixed_formats(DType a, DType b);

}  // namespace tilewright::kernels
