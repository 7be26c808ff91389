#include "runtime/cuda/ptxas.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>
#include <map>
#include <regex>

#include "runtime/cuda/ptx.h"
#include "runtime/support/environment.h"
#include "runtime/support/fork.h"
#include "runtime/support/process.h"
#include "tilewright/error.h"

namespace tilewright::detail::cuda {
namespace {

constexpr std::string_view remedy =
    "Set TILEWRIGHT_PTXAS to another ptxas, or to nothing to use the driver's assembler.";

ProcessResult run(const Ptxas& ptxas, const std::vector<std::string>& arguments, std::string_view input,
                  Version needed) {
  try {
    return run_process(ptxas.path, arguments, input);
  } catch (const SystemError& error) {
    throw SystemError(
        fmt::format("{}. The kernel needs ptxas {} or later. {}", error.what(), needed.to_string(), remedy));
  }
}

Version version_of(const Ptxas& ptxas, Version needed) {
  static auto& mutex = *new ForkSafeMutex;
  static auto& known = *new std::map<std::filesystem::path, Version>;
  const std::scoped_lock lock(mutex);
  if (const auto found = known.find(ptxas.path); found != known.end()) return found->second;
  const std::optional<Version> version =
      Version::after("release ", run(ptxas, {"--version"}, {}, needed).log);
  if (!version) {
    throw SystemError(
        fmt::format("{} does not answer --version as ptxas does. {}", ptxas.path.native(), remedy));
  }
  return known[ptxas.path] = *version;
}

int number_before(const std::string& words, const std::string& log) {
  std::smatch found;
  return std::regex_search(log, found, std::regex("(\\d{1,9})" + words)) ? std::stoi(found[1])
                                                                         : KernelReport::unknown;
}

}  // namespace

std::optional<Ptxas> find_ptxas() {
  if (const char* chosen = std::getenv("TILEWRIGHT_PTXAS")) {
    if (*chosen == '\0') return std::nullopt;
    return Ptxas{.path = chosen, .chosen_by_user = true};
  }
  std::vector<std::filesystem::path> folders = directories_in_variable("PATH");
  if (const char* home = std::getenv("CUDA_HOME")) folders.push_back(std::filesystem::path(home) / "bin");
  folders.emplace_back("/usr/local/cuda/bin");
  for (const std::filesystem::path& folder : folders) {
    // A relative entry would run whatever the working directory holds.
    const std::filesystem::path path = folder / "ptxas";
    if (path.is_absolute() && access(path.c_str(), X_OK) == 0) return Ptxas{.path = path};
  }
  return std::nullopt;
}

std::string assembler_name(const Ptxas& ptxas) {
  return "ptxas " + version_of(ptxas, {.major = 12}).to_string();
}

void run_ptxas(const Ptxas& ptxas, KernelImage& image) {
  const Version needed = toolkit_needed(image.assembly);
  const Version version = version_of(ptxas, needed);
  if (version < needed) {
    throw_too_old(needed,
                  fmt::format("{} is ptxas {}, and {} for {} needs {} or later. {}", ptxas.path.native(),
                              version.to_string(), image.name, image.target, needed.to_string(), remedy));
  }
  const std::string assembler = assembler_name(ptxas);
  std::vector<std::string> arguments = {"--verbose",        "--gpu-name", image.target,
                                        process_input_path, "-o",         process_output_path};
  if (has_line_info(image.assembly)) arguments.emplace_back("--generate-line-info");
  ProcessResult result = run(ptxas, arguments, image.assembly, needed);
  if (!result.succeeded || result.output.empty()) {
    if (blames_ptx(result.log)) throw_rejected_ptx(image.name, assembler, result.log);
    throw SystemError(fmt::format("{} ({}) made no cubin of {} for {}. {}\n{}", ptxas.path.native(),
                                  assembler, image.name, image.target, remedy, result.log));
  }
  image.binary = std::move(result.output);
  image.assembler = assembler;
  image.registers = number_before(" registers", result.log);
  image.spilled_bytes = number_before(" bytes stack frame", result.log);
  add_performance_notes(result.log, image.remarks);
}

}  // namespace tilewright::detail::cuda
