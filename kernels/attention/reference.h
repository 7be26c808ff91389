#pragma once

#include "tilewright/operation.h"

namespace tilewright::kernels {

Reference decode_attention_reference(const Operands& in, std::string_view output, const Sample& sample);

}  // namespace tilewright::kernels
