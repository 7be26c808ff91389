#include "runtime/cache/prebuild.h"

#include "runtime/cache/directory.h"
#include "runtime/cache/disk.h"
#include "runtime/cuda/ptxas.h"
#include "runtime/support/log.h"
#include "runtime/targets.h"
#include "tilewright/error.h"

namespace tilewright::detail {

UnassembledEntry compile_entry(const std::string& key, const Trace& trace, const std::string& target,
                               compiler::Stage stage, const Compiler& compiler) {
  const compiler::Request request{.ir = trace.text, .target = target, .stage = stage};
  compiler::Result result;
  compiler(&request, &result);
  if (result.status == compiler::Status::invalid) throw InputError(result.error);
  if (result.status == compiler::Status::too_large) throw ResourceError(result.error);
  if (result.status != compiler::Status::ok) throw InternalError(result.error);
  return {{.key = key,
           .image = {.name = trace.name,
                     .target = target,
                     .launch = std::move(result.launch),
                     .remarks = std::move(result.remarks)},
           .signature = trace.signature,
           .is_simulated = stage != compiler::Stage::loadable},
          std::move(result.output)};
}

bool prebuild_into(const std::filesystem::path& directory, const Trace& trace, const std::string& target,
                   const Compiler& compiler) {
  if (directory.empty()) {
    throw InputError("there is no cache directory to prebuild into. Set TILEWRIGHT_CACHE_DIR.");
  }
  const bool is_ptx = is_ptx_target(target);
  const std::optional<cuda::Ptxas> ptxas = is_ptx ? cuda::find_ptxas() : std::nullopt;
  const std::string key = cache_key(trace, target);
  const auto is_current = [&](const Entry& stored) {
    return !ptxas || stored.image.assembler == cuda::assembler_name(*ptxas);
  };
  if (DiskCache(directory).find(key, is_current)) return false;

  auto [entry, output] = compile_entry(key, trace, target, compiler::Stage::loadable, compiler);
  (is_ptx ? entry.image.assembly : entry.image.binary) = std::move(output);
  if (ptxas) {
    cuda::run_ptxas(*ptxas, entry.image);
  } else if (is_ptx) {
    warn_once(
        "prebuild without ptxas",
        "there is no ptxas, so NVIDIA kernels are stored as PTX, which the driver assembles as it loads "
        "them. For cubins, put ptxas on the PATH or in TILEWRIGHT_PTXAS.");
  }
  write_entry(directory, key, encode_entry(entry));
  return true;
}

}  // namespace tilewright::detail
