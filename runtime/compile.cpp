// Compiling with no device.
#include <fmt/format.h>

#include "runtime/cache/prebuild.h"
#include "runtime/compiler_library.h"
#include "runtime/cuda/ptxas.h"
#include "runtime/targets.h"
#include "tilewright/cache.h"
#include "tilewright/detail/executable.h"
#include "tilewright/error.h"

namespace tilewright::detail {
namespace {

compiler::Stage compiler_stage(Stage stage) {
  switch (stage) {
    case Stage::tile:
      return compiler::Stage::tile;
    case Stage::gpu:
      return compiler::Stage::gpu;
    case Stage::llvm:
      return compiler::Stage::llvm;
    case Stage::assembly:
      return compiler::Stage::assembly;
    case Stage::binary:
      return compiler::Stage::loadable;
  }
  throw InputError(fmt::format("{} is not a value of Stage", static_cast<int>(stage)));
}

std::string resolve_target(std::string_view target) {
  return target == "cpu" ? Device::cpu().properties().target : std::string(target);
}

}  // namespace

Compiled compile_trace(const Trace& trace, std::string_view target, Stage stage) {
  const compiler::Request request{
      .ir = trace.text, .target = resolve_target(target), .stage = compiler_stage(stage)};
  compiler::Result result;
  call_installed_compiler(&request, &result);
  check_result(result);

  if (stage == Stage::binary && is_ptx_target(target)) {
    const std::optional<cuda::Ptxas> ptxas = cuda::find_ptxas();
    if (!ptxas) {
      throw SystemError(
          "making a cubin with no GPU needs ptxas. Put it on the PATH or in TILEWRIGHT_PTXAS, or ask for the "
          "assembly instead.");
    }
    KernelImage image{.name = trace.name,
                      .target = request.target,
                      .remarks = std::move(result.remarks),
                      .assembly = std::move(result.output)};
    cuda::run_ptxas(*ptxas, image);
    result.output = std::move(image.binary);
    result.remarks = std::move(image.remarks);
  }
  return {.output = std::move(result.output),
          .report = {.threads = result.launch.threads,
                     .shared_bytes = result.launch.shared_bytes,
                     .remarks = std::move(result.remarks)}};
}

bool prebuild_trace(const Trace& trace, std::string_view target) {
  return prebuild_into(cache_directory(), trace, resolve_target(target), call_installed_compiler);
}

}  // namespace tilewright::detail
