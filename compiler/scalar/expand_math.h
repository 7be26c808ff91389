#pragma once

#include "compiler/mlir.h"

namespace tilewright::compiler {

/// Replaces the maths functions that a back end has left by plain arithmetic, so that no library is needed.
LogicalResult expand_math(ModuleOp module);

}  // namespace tilewright::compiler
