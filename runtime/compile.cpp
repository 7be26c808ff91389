// Compiling with no device.
#include <fmt/format.h>

#include "runtime/cache/prebuild.h"
#include "runtime/cuda/ptxas.h"
#include "runtime/targets.h"
#include "tilewright/cache.h"
#include "tilewright/detail/executable.h"
#include "tilewright/error.h"

namespace tilewright::detail {
namespace {

compiler::Stage compiler_stage(Stage stage) {
  using enum compiler::Stage;
  constexpr std::array in_order_of_stage = {tile, gpu, llvm, assembly, loadable};
  const auto index = static_cast<std::size_t>(stage);
  if (index >= in_order_of_stage.size()) throw InputError(fmt::format("{} is not a value of Stage", index));
  return in_order_of_stage[index];
}

std::string resolve_target(std::string_view target) {
  return target == "cpu" ? Device::cpu().properties().target : std::string(target);
}

}  // namespace

Compiled compile_trace(const Trace& trace, std::string_view target, Stage stage) {
  auto [entry, output] =
      compile_entry("", trace, resolve_target(target), compiler_stage(stage), call_installed_compiler);
  KernelImage& image = entry.image;
  if (stage == Stage::binary && is_ptx_target(target)) {
    const std::optional<cuda::Ptxas> ptxas = cuda::find_ptxas();
    if (!ptxas) {
      throw SystemError(
          "making a cubin with no GPU needs ptxas. Put it on the PATH or in TILEWRIGHT_PTXAS, or ask for the "
          "assembly instead.");
    }
    image.assembly = std::move(output);
    cuda::run_ptxas(*ptxas, image);
    output = std::move(image.binary);
  }
  remark_on_spills(image.spilled_bytes, image.remarks);
  return {std::move(output),
          {.threads = image.launch.threads,
           .shared_bytes = image.launch.shared_bytes,
           .registers = image.registers,
           .spilled_bytes = image.spilled_bytes,
           .remarks = image.remarks}};
}

bool prebuild_trace(const Trace& trace, std::string_view target) {
  return prebuild_into(cache_directory(), trace, resolve_target(target), call_installed_compiler);
}

}  // namespace tilewright::detail
