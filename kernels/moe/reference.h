#pragma once

#include "kernels/moe/shape.h"

namespace tilewright::kernels {

Reference moe_reference(const Operands& in, const MoeShape& shape, const Sample& sample);

}  // namespace tilewright::kernels
