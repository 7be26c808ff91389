#pragma once

#include "tilewright/operation.h"

namespace tilewright::kernels {

Call bind_prefill_attention(const Operands& in, const Knobs& knobs);
/// In shape.cpp. Adds the knobs, which of them can run, and the default.
OperationDescription with_prefill_tiles(OperationDescription description);

}  // namespace tilewright::kernels
