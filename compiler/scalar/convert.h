#pragma once

#include "compiler/scalar/code.h"

namespace tilewright::compiler {

/// `tile.cast` for any target, on a scalar or a vector of `held_type(from)`.
Value convert(Code& code, Value value, Type from, Type to);

/// Between `held_type` and `stored_type`.
Value to_stored(Code& code, Value value);
Value from_stored(Code& code, Value value, Type element);

}  // namespace tilewright::compiler
