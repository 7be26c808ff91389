#pragma once

#include "tilewright/tensor.h"

namespace tilewright::detail {

/// False only if no byte belongs to both. Separate column ranges of one matrix are told apart.
bool may_overlap(const TensorView& first, const TensorView& second);
/// Whether two of its elements have one address. With over two axes, whether they fail to nest.
bool may_overlap_itself(const TensorView& tensor);

}  // namespace tilewright::detail
