// How the work behind a command speaks to whoever typed it.
#pragma once

#include <fmt/format.h>
#include <cstdio>

#include <string>

#include "tilewright/error.h"

namespace tilewright::tuner {

/// The command line itself is wrong.
class UsageError : public Error {
 public:
  using Error::Error;
};

/// Runs `interpret`, which can fail only because of the flags.
template <typename Function>
decltype(auto) from_flags(Function interpret) {
  try {
    return interpret();
  } catch (const InputError& error) {
    throw UsageError(error.what());
  }
}

/// A line on stderr.
inline void note(const std::string& line) {
  std::fflush(stdout);  // Keeps the order when both streams go to one file.
  fmt::print(stderr, "{}\n", line);
}

}  // namespace tilewright::tuner
