// The library's kernels that are described as a user's would be.
#pragma once

#include "tilewright/operation.h"

namespace tilewright::kernels {

const Operation& group_quant_operation();
const Operation& token_quant_operation();

}  // namespace tilewright::kernels
