// A driver refuses PTX of a newer version than its own, so each kernel asks for no more than it uses.
#pragma once

#include <llvm/IR/Module.h>

#include <string>

#include "compiler/target.h"

namespace tilewright::compiler::nvidia {

/// The target's features, with the oldest version of PTX that has all of the module's instructions.
std::string features_for(const llvm::Module& module, const Target& target);

}  // namespace tilewright::compiler::nvidia
