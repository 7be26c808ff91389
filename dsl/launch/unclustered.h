#pragma once

#include "tilewright/detail/executable.h"

namespace tilewright::detail {

/// The same kernel with its `split` and `side_by_side` loops run in turn by one block, which means the same.
Trace without_clusters(Trace trace);

}  // namespace tilewright::detail
