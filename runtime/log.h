// Warnings on stderr, for trouble that the library works around.
#pragma once

#include <string_view>

namespace tilewright::detail {

void warn(std::string_view text);
/// Warns unless this process has already warned with the same `key`.
void warn_once(std::string_view key, std::string_view text);

}  // namespace tilewright::detail
