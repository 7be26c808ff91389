#pragma once

#include "tilewright/operation.h"

namespace tilewright::kernels {

/// Of `q` or `scales`, from `x`.
Reference group_quant_reference(const Operands& in, std::int64_t group_size, std::string_view output,
                                const Sample& sample, bool power_of_two = false);

}  // namespace tilewright::kernels
