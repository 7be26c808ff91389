// Bounds on small integers, such as weights that have just been unpacked.
#pragma once

#include "compiler/tile/dialect.h"

namespace tilewright::compiler::gpu {

struct ValueBounds {
  int64_t least, greatest;
};

/// Nothing unless the elements are known to fit in 16 bits.
std::optional<ValueBounds> bounds_of(Value integers, int depth = 8);

}  // namespace tilewright::compiler::gpu
