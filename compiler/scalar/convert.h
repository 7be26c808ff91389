#pragma once

#include "compiler/scalar/code.h"

namespace tilewright::compiler {

/// `tile.cast` for any target, on a scalar or a vector of `held_type(from)`.
Value convert(Code& code, Value value, Type from, Type to);

/// `tile.widen_e2m1`.
Value widen_e2m1(Code& code, Value byte);

/// Bytes 1 and 3 of an i32, which hold any FP8 but e5m2fnuz, as two f16 in an i32.
Value widen_fp8_pair(Code& code, Value word, Type from);

/// Between `held_type` and `stored_type`.
Value to_stored(Code& code, Value value);
Value from_stored(Code& code, Value value, Type element);

}  // namespace tilewright::compiler
