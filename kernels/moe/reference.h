#pragma once

#include "kernels/moe/shape.h"
#include "tilewright/moe.h"

namespace tilewright::kernels {

double exact_activation(MoeActivation kind, double gate, double up);
Reference moe_reference(const Operands& in, const MoeShape& shape, const Sample& sample);

}  // namespace tilewright::kernels
