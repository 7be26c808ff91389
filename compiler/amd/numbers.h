// The conversions and maths functions that have instructions of their own.
#pragma once

#include "compiler/amd/generation.h"
#include "compiler/scalar/code.h"

namespace tilewright::compiler::amd {

/// These give nothing where the portable code is as good.
std::optional<Code::Values> convert_natively(const Generation& generation, Code& code,
                                             const Code::Values& values, Type from, Type to);
Value special_function(Code& code, Operation* op, ValueRange operands);

}  // namespace tilewright::compiler::amd
