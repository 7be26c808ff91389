// Reading what people wrote, and saying where it is wrong.
#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>

#include "tilewright/error.h"

namespace tilewright::detail {

/// Nothing unless all of the text is a number that fits.
template <typename Number>
std::optional<Number> parse_number(std::string_view text) {
  Number value = 0;
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && stop == text.end() ? std::optional(value) : std::nullopt;
}

/// Runs `read`, and puts "`place`: " before the message of its `InputError`, which becomes a `Thrown`.
template <typename Thrown = InputError, typename Read>
decltype(auto) naming(const std::string& place, Read read) {
  try {
    return read();
  } catch (const InputError& error) {
    throw Thrown(place + ": " + error.what());
  }
}

}  // namespace tilewright::detail
