#pragma once

#include "kernels/quant/weights/dequantise.h"
#include "tilewright/operation.h"

namespace tilewright::kernels {

WeightCoding coding_of(const Sizes& sizes);
/// Room for x with its columns reordered.
std::int64_t reordered_bytes(std::int64_t rows, std::int64_t columns);
Calls bind_dequant_matmul(const Operands& in, const Knobs& knobs);

}  // namespace tilewright::kernels
