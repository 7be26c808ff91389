// The launches of a layer, and the scratch that they share.
#pragma once

#include "kernels/moe/shape.h"

namespace tilewright::kernels {

std::int64_t moe_scratch_bytes(const MoeShape& shape, std::int64_t tokens);
Calls bind_moe(const Operands& in, const Knobs& knobs, const MoeShape& shape);

}  // namespace tilewright::kernels
