#include "compiler/target.h"

#include <array>

namespace tilewright::compiler {

ArrayRef<Target> all_targets() {
  static const std::array targets = {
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
  const auto name = op->getParentOfType<ModuleOp>()->getAttrOfType<StringAttr>(target_attribute);
  return name ? find_target(name) : nullptr;
}

}  // namespace tilewright::compiler
