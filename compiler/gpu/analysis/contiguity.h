// Whether a tile of offsets is likely to count up by one along an axis, where that cannot be proved.
#pragma once

#include "compiler/gpu/analysis/integer_facts.h"

namespace tilewright::compiler::gpu {

/// It does, but where a `%` wraps round, provided that `stride` is 1 or is null.
struct Counting {
  Value stride;
};

std::optional<Counting> counting_along(const IntegerFacts& facts, Value offsets, int axis);

}  // namespace tilewright::compiler::gpu
