#pragma once

#include "tilewright/operation.h"

namespace tilewright::kernels {

/// With the kernel's stated roundings: of the quantised activations, of the 16-bit rows between the products,
/// and of each expert's result.
Reference moe_reference(const Operands& in, std::string_view output, const Sample& sample);

}  // namespace tilewright::kernels
