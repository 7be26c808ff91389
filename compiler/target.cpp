#include "compiler/target.h"

#include <array>

#include "compiler/nvidia/hopper.h"

namespace tilewright::compiler {

ArrayRef<Target> all_targets() {
  static const std::array targets = {
      Target{"sm_90a", "nvptx64-nvidia-cuda", "+ptx80", 32, &nvidia::hopper()},
      Target{"x86-64-v2", "x86_64-unknown-linux-gnu", "", 4},
      Target{"x86-64-v3", "x86_64-unknown-linux-gnu", "", 8},
      Target{"x86-64-v4", "x86_64-unknown-linux-gnu", "", 16},
  };
  return targets;
}

const Target* find_target(StringRef name) {
  const Target* found =
      llvm::find_if(all_targets(), [&](const Target& target) { return target.name == name; });
  return found == all_targets().end() ? nullptr : found;
}

const Target* target_of(Operation* op) {
  while (op->getParentOp() != nullptr) op = op->getParentOp();
  const auto name = op->getAttrOfType<StringAttr>(target_attribute);
  return name ? find_target(name) : nullptr;
}

}  // namespace tilewright::compiler
