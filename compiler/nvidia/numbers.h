// Conversions and maths functions that NVIDIA GPUs have instructions for.
#pragma once

#include "compiler/gpu/lowering/instructions.h"

namespace tilewright::compiler::nvidia {

/// From an i16 to a word of two f16.
Value fp8_pair_as_halves(Code& code, Value pair, Type from);
/// Between f32 and the narrow floats, two at a time. Nothing for other pairs of types.
std::optional<Code::Values> convert_in_pairs(Code& code, const Code::Values& values, Type from, Type to);
/// As in `gpu::Instructions`.
Value pair_arithmetic(Code& code, gpu::PairOperation operation, Type half, const Code::Values& words);
Value mask_and_flip(Code& code, Value word, int64_t mask, int64_t bits);
/// Null if the operation has no special instruction.
Value special_function(Code& code, Operation* op, ValueRange operands);
/// As `gpu::Instructions::reduce_lanes`.
Value warp_reduction(Code& code, Operation* op, Value value);

}  // namespace tilewright::compiler::nvidia
