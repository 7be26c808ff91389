// Dots on the matrix cores.
//
// One MFMA multiplies `side` lines of each operand, where `side` is 16 or 32. Lane l holds line l mod side,
// and the lanes fall into 64 / side groups, each with its own part of the depth. The operands are given in
// the other order, so that a lane holds one row of the result, in runs of four columns. That is also how a
// left operand lies, so one dot feeds the next without moving anything.
#pragma once

#include "compiler/amd/generation.h"
#include "compiler/gpu/lowering/threads.h"

namespace tilewright::compiler::amd {

gpu::Values emit_mfma(const Generation& generation, gpu::Threads& threads, gpu::MmaOp mma);

}  // namespace tilewright::compiler::amd
