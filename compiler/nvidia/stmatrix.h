#pragma once

#include "compiler/gpu/lowering/threads.h"

namespace tilewright::compiler::nvidia {

/// Writes a tile of 16-bit matrix fragments to a swizzled buffer, four 8x8 matrices at a time.
/// False, with nothing emitted, for any other tile.
bool write_with_stmatrix(gpu::Threads& threads, const gpu::Values& values, RankedTensorType tile,
                         gpu::BufferType type, Value buffer);

}  // namespace tilewright::compiler::nvidia
