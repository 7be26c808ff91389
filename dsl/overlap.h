#pragma once

#include "tilewright/tensor.h"

namespace tilewright::detail {

/// False only if no byte belongs to both. Separate column ranges of one matrix are told apart.
bool may_overlap(const TensorView& first, const TensorView& second);

}  // namespace tilewright::detail
