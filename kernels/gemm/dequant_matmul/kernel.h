#pragma once

#include "kernels/quant/weights/operands.h"

namespace tilewright::kernels {

/// Room for x with its columns reordered.
std::int64_t reordered_bytes(std::int64_t rows, std::int64_t columns);
Calls bind_dequant_matmul(const Operands& in, const Knobs& knobs);
/// In shape.cpp. Adds the flags, knobs, cost model and search space.
OperationDescription with_dequant_space(OperationDescription description);

}  // namespace tilewright::kernels
