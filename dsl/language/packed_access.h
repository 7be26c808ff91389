// Loads and stores of a 4-bit type, as those of the bytes that hold it. The access's view is of the bytes,
// and its coordinates and shape count elements.
#pragma once

#include "dsl/language/access.h"

namespace tilewright::detail {

Tile load_packed(Access access, DType dtype, std::optional<ValueId> fill);
void store_packed(const Access& access, DType dtype, const Tile& tile);

}  // namespace tilewright::detail
