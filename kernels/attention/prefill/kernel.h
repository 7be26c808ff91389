#pragma once

#include "tilewright/operation.h"

namespace tilewright::kernels {

Call bind_prefill_attention(const Operands& in, const Knobs& knobs);

}  // namespace tilewright::kernels
