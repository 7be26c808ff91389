#include "runtime/cuda/ptx.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <sstream>

#include "tilewright/error.h"

namespace tilewright::detail::cuda {
namespace {

bool mentions(std::string_view log, std::string_view text) {
  return log.find(text) != std::string_view::npos;
}

bool says_too_large(std::string_view log) {
  return mentions(log, "Insufficient registers") || mentions(log, "Register allocation failed") ||
         mentions(log, "uses too much");
}

}  // namespace

std::optional<Version> Version::after(std::string_view label, std::string_view text) {
  const std::size_t position = text.find(label);
  if (position == std::string_view::npos) return std::nullopt;
  text.remove_prefix(position + label.size());
  Version version;
  const auto [dot, error] = std::from_chars(text.begin(), text.end(), version.major);
  if (error != std::errc() || dot == text.end() || *dot != '.') return std::nullopt;
  if (std::from_chars(dot + 1, text.end(), version.minor).ec != std::errc()) return std::nullopt;
  return version;
}

std::string Version::to_string() const { return fmt::format("{}.{}", major, minor); }

Version toolkit_needed(std::string_view ptx) {
  const std::optional<Version> isa = Version::after(".version ", ptx);
  if (!isa) return {};
  // ISA 7.x came with CUDA 11.x, 8.x with 12.x and 9.x with 13.x, but CUDA 12.6 brought no new one.
  const bool shifted = isa->major == 8 && isa->minor >= 6;
  return {.major = isa->major + 4, .minor = isa->minor + (shifted ? 1 : 0)};
}

void throw_too_old(Version needed, const std::string& message) {
  if (needed > Version{.major = 12}) throw NewerPtxError(message);
  throw SystemError(message);
}

bool has_line_info(std::string_view ptx) { return mentions(ptx, "\t.loc\t"); }

void add_performance_notes(std::string_view log, std::vector<std::string>& remarks) {
  std::istringstream lines{std::string(log)};
  for (std::string line; std::getline(lines, line);) {
    const std::size_t begin = std::min(line.find("(C75"), line.find("Potential Performance Loss"));
    if (begin == std::string::npos) continue;
    std::string remark = "ptxas: " + line.substr(begin);
    if (std::ranges::count(remarks, remark) == 0) remarks.push_back(std::move(remark));
  }
}

bool blames_ptx(std::string_view log) {
  return says_too_large(log) || mentions(log, "assembly aborted due to errors");
}

void throw_rejected_ptx(std::string_view kernel, std::string_view assembler, std::string_view log) {
  if (says_too_large(log)) {
    throw ResourceError(fmt::format(
        "{} does not fit the GPU. Use a smaller tile or other warps. {} says:\n{}", kernel, assembler, log));
  }
  throw InternalError(fmt::format("{}: {} rejects the generated PTX, which is a bug in Tilewright\n{}",
                                  kernel, assembler, log));
}

}  // namespace tilewright::detail::cuda
