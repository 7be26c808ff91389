#pragma once

#include <fmt/format.h>

#include "tilewright/error.h"

namespace tilewright::simulator {

/// The kernel broke a rule of the machine: a race, a deadlock, a stray access or a trap.
class Fault : public Error {
 public:
  using Error::Error;
};

/// The code holds something that the simulator does not know, or that its target does not have.
class Unsupported : public Error {
 public:
  using Error::Error;
};

[[noreturn]] void throw_fault(fmt::string_view format, fmt::format_args arguments);

template <typename... Arguments>
[[noreturn]] void fault(fmt::format_string<const Arguments&...> format, const Arguments&... arguments) {
  throw_fault(format, fmt::make_format_args(arguments...));
}

}  // namespace tilewright::simulator
