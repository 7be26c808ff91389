// A `LoraBatchView` among an operation's operands. The tuner's tokens are dealt in turn to the adapters, and
// its batch is what `LoraBatch` makes of them.
#pragma once

#include "tilewright/lora.h"
#include "tilewright/operation.h"

namespace tilewright::kernels {

/// Puts the batch's four tables of segments after `position` operands, and adds their symbols, the flag
/// --adapters, and the options `chunk_size`, `batch_tokens` and `batch_rank`.
OperationDescription with_lora_batch(std::size_t position, OperationDescription description);

}  // namespace tilewright::kernels
