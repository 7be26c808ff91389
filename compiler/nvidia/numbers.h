// Conversions and maths functions that NVIDIA GPUs have instructions for.
#pragma once

#include "compiler/scalar/code.h"

namespace tilewright::compiler::nvidia {

/// Between f32 and the narrow floats, two at a time. Nothing for other pairs of types.
std::optional<Code::Values> convert_in_pairs(Code& code, const Code::Values& values, Type from, Type to);
/// Null if the operation has no special instruction.
Value special_function(Code& code, Operation* op, ValueRange operands);

}  // namespace tilewright::compiler::nvidia
