// LLVM's time grows with the square of a function's length, so a long kernel is cut into short functions.
#pragma once

#include "compiler/mlir.h"

namespace tilewright::compiler::cpu {

/// Moves runs of the operations of a long `entry` into functions of their own. Values pass between them
/// through `scratch`, from byte `used` on. Returns how many bytes of it are then used.
int64_t outline_long_blocks(LLVM::LLVMFuncOp entry, Value scratch, int64_t used);

}  // namespace tilewright::compiler::cpu
