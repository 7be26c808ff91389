#pragma once

#include "tilewright/operation.h"

namespace tilewright::kernels {

/// One integer, or two if the quotient may lie on either side of a half.
Reference::Element nearest_integers(const Reference::Element& element);

/// Of `q` or `scales`, from `x`.
Reference group_quant_reference(const Operands& in, std::int64_t group_size, std::string_view output,
                                const Sample& sample, bool power_of_two = false);

}  // namespace tilewright::kernels
