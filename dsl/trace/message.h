#pragma once

#include <fmt/format.h>

#include <string_view>

#include "tilewright/error.h"
#include "tilewright/tile.h"

namespace tilewright::detail {

/// Ends a message about an i64 that the user may have taken for an i32.
inline std::string_view promotion_hint(DType wanted, DType found) {
  return wanted == i32 && found == i64 ? ". A C++ number of 64 bits, or a large view, makes integers i64"
                                       : "";
}

inline std::string_view file_of(Where where) {
  const std::string_view path = where.file_name();
  return path.substr(path.find_last_of('/') + 1);
}

/// Throws an `InputError` that begins with the user's line. Out of line, so that a check that passes is
/// cheap.
template <typename... Arguments>
[[noreturn, gnu::noinline]] void fail(Where where, fmt::format_string<Arguments...> format,
                                      Arguments&&... arguments) {
  throw InputError(fmt::format("{}:{}: {}", file_of(where), where.line(),
                               fmt::format(format, std::forward<Arguments>(arguments)...)));
}

}  // namespace tilewright::detail
