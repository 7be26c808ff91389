#include "runtime/cuda/jit.h"

#include <fmt/format.h>

#include <charconv>

#include "runtime/cuda/ptx.h"
#include "tilewright/error.h"

namespace tilewright::detail::cuda {
namespace {

constexpr std::size_t log_bytes = 16384;

/// The driver's options take numbers in place of pointers.
void* as_option(std::uintptr_t number) { return reinterpret_cast<void*>(number); }

/// The `CUjit_target` of a name such as "sm_90a".
int target_code(std::string_view target) {
  target.remove_prefix(std::string_view("sm_").size());
  int capability = 0;
  std::from_chars(target.begin(), target.end(), capability);
  return target.ends_with('a') ? jit_accelerated_target + capability : capability;
}

}  // namespace

void leave_to_driver(const Driver& driver, KernelImage& image) {
  image.assembler = fmt::format("CUDA driver {}", driver.version);
}

void run_driver_jit(const Driver& driver, KernelImage& image) {
  leave_to_driver(driver, image);
  // Only the driver's linker hands out cubins, and code assembled for linking has its setmaxnreg ignored
  // (note C7504). Such a kernel is loaded from its PTX, which the driver assembles whole and caches itself.
  if (image.assembly.find("setmaxnreg") != std::string::npos) return;

  // The driver holds on to the logs and the option values until the link state is destroyed.
  std::vector<char> notes(log_bytes + 1);
  std::vector<char> errors(log_bytes + 1);
  std::array options{jit_info_log, jit_info_log_size, jit_error_log, jit_error_log_size,
                     jit_verbose,  jit_target,        jit_line_info};
  std::array<void*, options.size()> values{notes.data(),
                                           as_option(log_bytes),
                                           errors.data(),
                                           as_option(log_bytes),
                                           as_option(1),
                                           as_option(target_code(image.target)),
                                           as_option(has_line_info(image.assembly) ? 1 : 0)};
  Owned<CUlinkState_st*> link(driver, nullptr, driver.link_destroy);
  driver.check(driver.link_create(options.size(), options.data(), values.data(), link.out()),
               "starting the driver's assembler");

  void* cubin = nullptr;
  std::size_t size = 0;
  Result result = driver.link_add(link.get(), jit_input_ptx, image.assembly.data(), image.assembly.size() + 1,
                                  image.name.c_str(), 0, nullptr, nullptr);
  if (result == success) result = driver.link_complete(link.get(), &cubin, &size);
  if (result != success) throw_ptx_failure(driver, result, image, errors.data());

  image.binary.assign(static_cast<const char*>(cubin), size);
  add_performance_notes(notes.data(), image.remarks);
}

void throw_ptx_failure(const Driver& driver, Result result, const KernelImage& image, std::string_view log) {
  if (result == error_unsupported_ptx_version) {
    throw_too_old(toolkit_needed(image.assembly),
                  fmt::format("{}: the NVIDIA driver supports CUDA {}, and assembling this kernel needs {}. "
                              "Update the driver, or "
                              "point TILEWRIGHT_PTXAS at a newer ptxas of the driver's major version.",
                              image.name, driver.version, toolkit_needed(image.assembly).to_string()));
  }
  if (result == error_invalid_ptx) throw_rejected_ptx(image.name, "the CUDA driver", log);
  throw SystemError(fmt::format("{}: the driver cannot load the kernel: {}{}{}", image.name,
                                driver.describe(result), log.empty() ? "" : "\n", log));
}

}  // namespace tilewright::detail::cuda
