// The log through which a kernel prints and reports failures: an array of i64, its last, hidden argument.
// The device writes only numbers. The text stays on the host, in the site that a record names.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "dsl/trace/program.h"

namespace tilewright::detail {

/// One place in a kernel that writes to the log.
struct LogSite {
  enum class Kind : std::uint8_t {
    print,
    assertion,
    argument_access,  ///< The value is an offset, and the limit is the argument's size.
    address_access,   ///< The value is an offset from one of the marks below.
    multiple,         ///< The limit is the factor.
  };

  Kind kind;
  Where where;
  std::string text;         ///< The label, the message, or the operation that made an access.
  std::vector<Type> types;  ///< Of the values printed, or of the one value that was checked.
  int parameter = -1;       ///< For `argument_access`.
};

namespace log_word {

// A record starts with these. A print's elements follow, one a word: an integer, or the bits of an f32.
constexpr int site = 0;
constexpr int program = 1;  // Three axes.
constexpr int record_header = 4;

// The log starts with the record of the first failure, which thus cannot be lost to an overflow.
constexpr int element = record_header;
constexpr int value = 5;
constexpr int limit = 6;
constexpr int failures = 7;

constexpr int reserved = 8;  ///< Words that prints have asked for.
constexpr int written = 9;   ///< Words of those that fitted.
constexpr int dropped = 10;  ///< Prints that did not.
constexpr int first_print = 32;

}  // namespace log_word

/// The room for prints.
constexpr std::int64_t log_print_words = 1 << 21;

// In debug mode, pointers made from a bad address get offsets near these, far below any real one. So the
// mark survives arithmetic, and is reported only if an access is not masked off.
constexpr std::int64_t mark_spacing = std::int64_t{1} << 58;
constexpr std::int64_t null_mark = -mark_spacing;
constexpr std::int64_t misaligned_mark = -2 * mark_spacing;

// These trace the code that appends to the log, with the language's own atomics and stores.
void log_print(LogSite site, const std::vector<Tile>& values);
/// Reports the first element that is `bad`, if there is one. `values` has its shape, and `limit` is a scalar.
void log_failure(LogSite site, const Tile& bad, const Tile& values, const Operand& limit = 0);

}  // namespace tilewright::detail
