#pragma once

#include "tilewright/operands.h"

namespace tilewright::kernels {

/// A program takes BLOCK_SIZE_M heads, of one token or of several.
Call bind_rope_concat(const Operands& in, const Knobs& knobs);

}  // namespace tilewright::kernels
