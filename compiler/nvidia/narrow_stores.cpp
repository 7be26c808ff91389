#include "compiler/nvidia/narrow_stores.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>

namespace tilewright::compiler::nvidia {
namespace {

/// Follows the instructions that code generation may turn into nothing.
bool may_be_narrowed(llvm::BitCastInst& cast) {
  llvm::SetVector<llvm::Instruction*> reached;
  reached.insert(&cast);
  for (std::size_t i = 0; i < reached.size(); ++i) {
    llvm::Instruction* value = reached[i];
    if (value->getType()->getScalarSizeInBits() < cast.getSrcTy()->getScalarSizeInBits()) return true;
    for (llvm::User* each : value->users()) {
      auto* user = llvm::cast<llvm::Instruction>(each);
      if (user->isBitwiseLogicOp() ||
          llvm::isa<llvm::TruncInst, llvm::BitCastInst, llvm::PHINode, llvm::SelectInst, llvm::FreezeInst,
                    llvm::InsertElementInst, llvm::ExtractElementInst, llvm::ShuffleVectorInst>(user))
        reached.insert(user);
    }
  }
  return false;
}

}  // namespace

void shield_narrowed_floats(llvm::Function& function) {
  llvm::SmallVector<llvm::BitCastInst*> casts;
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    auto* cast = llvm::dyn_cast<llvm::BitCastInst>(&instruction);
    if (cast != nullptr && cast->getSrcTy()->isFloatingPointTy() && may_be_narrowed(*cast))
      casts.push_back(cast);
  }
  for (llvm::BitCastInst* cast : casts) {
    llvm::IRBuilder<> builder(cast);
    const bool is_half = cast->getSrcTy()->is16bitFPTy();
    llvm::Type* bits = builder.getIntNTy(is_half ? 16 : 32);
    auto* move = llvm::InlineAsm::get(llvm::FunctionType::get(bits, {bits}, false),
                                      is_half ? "mov.b16 $0, $1;" : "mov.b32 $0, $1;",
                                      is_half ? "=h,h" : "=r,r", /*hasSideEffects=*/false);
    cast->setOperand(0, builder.CreateCall(move, builder.CreateBitCast(cast->getOperand(0), bits)));
  }
}

}  // namespace tilewright::compiler::nvidia
