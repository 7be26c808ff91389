#pragma once

#include "kernels/quant/group_quant/kernel.h"
#include "tilewright/operation.h"

namespace tilewright::kernels {

/// For use in a kernel: `quantise_rows`, but INT8 is rounded as SGLang's per-token quantiser rounds it, to
/// nearest with halves away from zero.
Quantised quantise_tokens(const Tile& x, DType dtype);
/// The same for a part of each row. `magnitudes` is the greatest `row_magnitudes` of all the parts.
Quantised quantise_tokens(const Tile& x, const Tile& magnitudes, DType dtype);

/// Rows longer than BLOCK_SIZE_K are read twice.
Call bind_token_quant(const Operands& operands, const Knobs& knobs);

}  // namespace tilewright::kernels
