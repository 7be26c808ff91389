// The machines that can be compiled for.
#pragma once

#include "compiler/mlir.h"

namespace tilewright::compiler {
namespace gpu {
class Architecture;
}

struct Target {
  StringRef name;
  StringRef triple;
  StringRef features;  ///< LLVM's, beyond those of the processor called `name`.
  int lanes;           ///< 32-bit lanes in a CPU vector, or threads in a warp.
  const gpu::Architecture* gpu = nullptr;
};

/// Names the target on the module.
constexpr StringLiteral target_attribute = "tile.target";

ArrayRef<Target> all_targets();
/// Null if there is none of that name.
const Target* find_target(StringRef name);
/// The target of the module that holds `op`, or null.
const Target* target_of(Operation* op);

}  // namespace tilewright::compiler
