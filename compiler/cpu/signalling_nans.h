// Where one side of a minimum or maximum is NaN, the language gives the other. Arm's instructions do so only
// for a quiet NaN, and memory may hold signalling ones.
#pragma once

#include <llvm/IR/Module.h>

namespace tilewright::compiler::cpu {

/// Replaces `minnum` and `maxnum` by `minimumnum` and `maximumnum`, which make their operands quiet first.
void pass_over_signalling_nans(llvm::Module& module);

}  // namespace tilewright::compiler::cpu
