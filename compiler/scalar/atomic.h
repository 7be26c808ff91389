#pragma once

#include "compiler/scalar/code.h"

namespace tilewright::compiler {

struct AtomicSupport {
  StringRef scope;           ///< LLVM's name for all the threads of the device.
  bool adds_halves = false;  ///< Whether LLVM can add f16 and bf16 atomically without a library.
};

/// One element of a `tile.atomic`, with no ordering. `expected` may be null. Gives what the memory held.
Value update_atomically(Code& code, const AtomicSupport& support, tile::AtomicOp op, Value pointer,
                        Value value, Value expected);
/// The fence that the operation's ordering needs before its updates, or after them.
void fence_for(Code& code, const AtomicSupport& support, tile::AtomicOp op, bool before);

}  // namespace tilewright::compiler
