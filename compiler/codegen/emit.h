// From LLVM IR to text or machine code.
#pragma once

#include <llvm/IR/Module.h>
#include <llvm/Support/Error.h>

#include <string>

#include "compiler/interface.h"
#include "compiler/target.h"

namespace tilewright::compiler::codegen {

/// Optimises the module, and takes it as far as `stage`.
llvm::Expected<std::string> emit(llvm::Module& module, const Target& target, Stage stage);

/// Links one ELF object into a shared object.
llvm::Expected<std::string> link_shared_object(StringRef object);

}  // namespace tilewright::compiler::codegen
