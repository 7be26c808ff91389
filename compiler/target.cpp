#include "compiler/target.h"

#include <array>

#include "compiler/amd/generation.h"
#include "compiler/nvidia/generation.h"

namespace tilewright::compiler {

ArrayRef<Target> all_targets() {
  static const nvidia::Generation sm_80(80, 163), sm_86(86, 99), sm_89(89, 99), sm_90(90, 227),
      sm_100(100, 227), sm_120(120, 99);
  constexpr StringLiteral nvptx = "nvptx64-nvidia-cuda";
  static const amd::Generation gfx90a(2, 64), gfx942(3, 64), gfx950(4, 160);
  constexpr StringLiteral amdgcn = "amdgcn-amd-amdhsa";
  static const std::array targets = {
      Target{"sm_80", nvptx, "+ptx80", 32, &sm_80},
      Target{"sm_86", nvptx, "+ptx80", 32, &sm_86},
      Target{"sm_89", nvptx, "+ptx80", 32, &sm_89},
      Target{"sm_90a", nvptx, "+ptx80", 32, &sm_90},
      Target{"sm_100", nvptx, "+ptx86", 32, &sm_100},
      Target{"sm_120", nvptx, "+ptx87", 32, &sm_120},
      Target{"gfx90a", amdgcn, "", amd::wave_size, &gfx90a},
      Target{"gfx942", amdgcn, "", amd::wave_size, &gfx942},
      Target{"gfx950", amdgcn, "", amd::wave_size, &gfx950},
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
