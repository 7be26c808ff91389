#include "runtime/cpu/host.h"

#include <fstream>
#include <optional>
#include <string_view>

namespace tilewright::detail::cpu {
namespace {

/// Of the first processor.
std::optional<std::string> cpu_info(std::string_view field) {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    if (!line.starts_with(field)) continue;
    const std::size_t begin = line.find_first_not_of(" \t", line.find(':') + 1);
    if (begin != std::string::npos) return line.substr(begin, line.find_last_not_of(" \t") + 1 - begin);
  }
  return std::nullopt;
}

}  // namespace

#ifdef __x86_64__

std::string host_target() {
  __builtin_cpu_init();
  if (__builtin_cpu_supports("x86-64-v4")) return "x86-64-v4";
  if (__builtin_cpu_supports("x86-64-v3")) return "x86-64-v3";
  return "x86-64-v2";
}

std::string host_name() { return cpu_info("model name").value_or("x86-64 CPU"); }

void pause_briefly() { __builtin_ia32_pause(); }

#elif defined(__AARCH64EL__)

std::string host_target() { return "aarch64"; }

/// Linux gives only the numbers of the maker and the model: Grace is "Arm 0x41 0xd4f".
std::string host_name() {
  const std::optional<std::string> maker = cpu_info("CPU implementer"), model = cpu_info("CPU part");
  return maker && model ? "Arm " + *maker + " " + *model : "Arm CPU";
}

/// `yield` takes no time on a core that has one thread.
void pause_briefly() { asm volatile("isb"); }

#else
#error "Tilewright runs on x86-64 and on little-endian aarch64"
#endif

}  // namespace tilewright::detail::cpu
