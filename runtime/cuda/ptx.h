// Reading PTX headers and assembler logs, which look the same from ptxas and from the driver.
#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tilewright/error.h"

namespace tilewright::detail::cuda {

/// The driver, or the assembler that the user chose, is too old for a kernel's PTX.
class NewerPtxError : public SystemError {
 public:
  using SystemError::SystemError;
};

struct Version {
  int major = 0;
  int minor = 0;

  /// Reads the "12.3" that follows the first `label` in `text`.
  static std::optional<Version> after(std::string_view label, std::string_view text);
  std::string to_string() const;
  auto operator<=>(const Version&) const = default;
};

/// The oldest CUDA release that reads the ISA version of `ptx`.
Version toolkit_needed(std::string_view ptx);

/// For a tool that is older than `needed`. Only if some target's code needs less is it a `NewerPtxError`.
[[noreturn]] void throw_too_old(Version needed, const std::string& message);

/// Whether `ptx` names source lines, which an assembler keeps only on request.
bool has_line_info(std::string_view ptx);

/// Appends the log's "Potential Performance Loss" notes, such as WGMMA being serialised.
void add_performance_notes(std::string_view log, std::vector<std::string>& remarks);

/// Whether a failed assembler's log finds fault with the kernel, as opposed to its own options or files.
bool blames_ptx(std::string_view log);

/// Throws `ResourceError` if the log says that the kernel is too large, else `InternalError`.
[[noreturn]] void throw_rejected_ptx(std::string_view kernel, std::string_view assembler,
                                     std::string_view log);

}  // namespace tilewright::detail::cuda
