// Warnings on stderr, for trouble that the library works around.
#pragma once

#include <string_view>

namespace tilewright::detail {

void warn(std::string_view text);
/// Warns unless this process has already warned with the same `key`.
void warn_once(std::string_view key, std::string_view text);
/// Silences `warn_once` for the keys that start so, where the caller reports the same thing better.
void mute_warnings(std::string_view key_prefix);

}  // namespace tilewright::detail
