// Printing and checking on the device. A launch that does either waits for its kernel. See docs/debugging.md.
#pragma once

#include <concepts>
#include <string>
#include <string_view>
#include <vector>

#include "tilewright/tile.h"

namespace tilewright {
namespace detail {

/// Text with the caller's line, which cannot be a default argument after a parameter pack.
struct Label {
  template <std::convertible_to<std::string_view> Text>
  Label(const Text& given, Where at = Where::current()) : text(std::string_view(given)), where(at) {}
  std::string text;
  Where where;
};

void print_values(const Label& label, const std::vector<Operand>& values);

}  // namespace detail

/// Writes the label and each tile or number, whole, to the host's stdout once the kernel has ended.
template <typename... Values>
void print(const detail::Label& label, const Values&... values) {
  detail::print_values(label, {Operand(values, label.where)...});
}

/// In debug mode, makes the launch throw `InputError` if any element is false. Otherwise it does nothing.
void assert_that(const Operand& condition, std::string_view message);

}  // namespace tilewright
