#pragma once

#include <string>
#include <string_view>

namespace tilewright::detail {

/// XXH3's 128 bits, as 32 hexadecimal digits. It guards against accidents, not against forgery.
std::string hash_hex(std::string_view bytes);

}  // namespace tilewright::detail
