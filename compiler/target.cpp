#include "compiler/target.h"

#include <deque>
#include <vector>

#include "compiler/amd/generation.h"
#include "compiler/gpu_targets.h"
#include "compiler/nvidia/generation.h"

namespace tilewright::compiler {

ArrayRef<Target> all_targets() {
  // Never destroyed: a thread may be compiling while the process exits.
  static const auto& targets = *[] {
    auto& nvidia_generations = *new std::deque<nvidia::Generation>;
    auto& amd_generations = *new std::deque<amd::Generation>;
    auto& all = *new std::vector<Target>;
    for (const GpuTarget& gpu : gpu_targets) {
      if (gpu.vendor == Vendor::nvidia) {
        all.push_back(
            {gpu.name, "nvptx64-nvidia-cuda", gpu.features, 32, &nvidia_generations.emplace_back(gpu)});
      } else {
        all.push_back({gpu.name, "amdgcn-amd-amdhsa", gpu.features, amd::wave_size,
                       &amd_generations.emplace_back(gpu.generation, gpu.shared_bytes)});
      }
    }
    constexpr StringLiteral x86 = "x86_64-unknown-linux-gnu";
    all.insert(all.end(), {{"x86-64-v2", x86, "", 4}, {"x86-64-v3", x86, "", 8}, {"x86-64-v4", x86, "", 16}});
    all.push_back({"aarch64", "aarch64-unknown-linux-gnu", "+neon", 4});
    return &all;
  }();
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
