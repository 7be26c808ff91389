// For a batch in which row t uses slot t % slots, and every adapter has the greatest rank.
#pragma once

#include "tilewright/operation.h"

namespace tilewright::kernels {

Reference lora_shrink_reference(const Operands& in, std::string_view output, const Sample& sample);
Reference lora_expand_reference(const Operands& in, std::string_view output, const Sample& sample);
Reference lora_grouped_gemm_reference(const Operands& in, std::string_view output, const Sample& sample);

}  // namespace tilewright::kernels
