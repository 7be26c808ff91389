#include "compiler/nvidia/isa_version.h"

#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>

namespace tilewright::compiler::nvidia {
namespace {

/// Of those that we emit, only these came after PTX 8.0.
StringRef version_needed(StringRef instruction, const Target& target) {
  // Older assemblers know it, but take a stride in other units.
  if (instruction.contains("tensormap.replace")) return "+ptx85";
  const bool has_fp8 = instruction.contains("e4m3") || instruction.contains("e5m2");
  if (has_fp8 && instruction.starts_with("mma.sync")) return "+ptx84";
  return (has_fp8 && target.name == "sm_89") || instruction.starts_with("st.async") ? "+ptx81" : "";
}

}  // namespace

std::string features_for(const llvm::Module& module, const Target& target) {
  StringRef features = target.features;
  for (const llvm::Function& function : module) {
    for (const llvm::Instruction& instruction : llvm::instructions(function)) {
      const auto* call = dyn_cast<llvm::CallInst>(&instruction);
      if (call == nullptr || !call->isInlineAsm()) continue;
      features = std::max(
          features, version_needed(cast<llvm::InlineAsm>(call->getCalledOperand())->getAsmString(), target));
    }
  }
  return features.str();
}

}  // namespace tilewright::compiler::nvidia
