// NVIDIA's assembler (12.8 and 13.0) converts, where PTX says to chop, if a store is narrower than its
// register and a floating-point instruction wrote that register. A move in between prevents it, and costs
// nothing:
//
//   add.f32 %r1, ...              add.f32 %r1, ...
//   st.shared.b8 [...], %r1       mov.b32 %r2, %r1
//                                 st.shared.b8 [...], %r2
#pragma once

#include <llvm/IR/Function.h>

namespace tilewright::compiler::nvidia {

/// Puts such a move after each bitcast of a float that may be narrowed. It must follow the optimiser, which
/// makes such bitcasts too.
void shield_narrowed_floats(llvm::Function& function);

}  // namespace tilewright::compiler::nvidia
