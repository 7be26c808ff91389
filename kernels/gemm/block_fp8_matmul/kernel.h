#pragma once

#include "tilewright/operation.h"

namespace tilewright::kernels {

Call bind_block_matmul(const Operands& in, const Knobs& knobs);
/// One launch that quantises as it goes, or `group_quant` and then the matmul.
Calls bind_block_linear(const Operands& in, const Knobs& knobs);

}  // namespace tilewright::kernels
