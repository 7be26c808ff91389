#include "compiler/cpu/signalling_nans.h"

#include <llvm/IR/Intrinsics.h>

namespace tilewright::compiler::cpu {

void pass_over_signalling_nans(llvm::Module& module) {
  namespace intrinsic = llvm::Intrinsic;
  for (llvm::Function& declared : module) {
    const intrinsic::ID id = declared.getIntrinsicID();
    if (id != intrinsic::minnum && id != intrinsic::maxnum) continue;
    declared.replaceAllUsesWith(intrinsic::getOrInsertDeclaration(
        &module, id == intrinsic::minnum ? intrinsic::minimumnum : intrinsic::maximumnum,
        declared.getReturnType()));
  }
}

}  // namespace tilewright::compiler::cpu
