#include "runtime/cache/record.h"

#include <fmt/format.h>

namespace tilewright::detail {
namespace {

constexpr int max_record_depth = 8;
constexpr std::size_t max_record_values = std::size_t{1} << 20;

/// Before anything is allocated. The parser's own callback would take quadratic time on a long array.
void check_size(std::string_view line) {
  int depth = 0;
  std::size_t values = 0;
  bool in_string = false;
  for (std::size_t position = 0; position < line.size(); ++position) {
    const char c = line[position];
    if (c == '\0') throw InputError("it has zero bytes, so it is not UTF-8 text");
    if (c == '"') in_string = !in_string;
    if (in_string) {
      if (c == '\\') ++position;
      continue;
    }
    if (c == ']' || c == '}') --depth;
    if ((c == '[' || c == '{') && ++depth > max_record_depth) {
      throw InputError(fmt::format("values are nested deeper than the limit of {}", max_record_depth));
    }
    if (c == ',' && ++values >= max_record_values) {
      throw InputError(fmt::format("it has more values than the limit of {}", max_record_values));
    }
  }
}

std::string complaint(const std::string& key, const Record* found, const char* type) {
  return found == nullptr ? fmt::format("\"{}\" is missing", key)
                          : fmt::format("\"{}\": it must be {}", key, type);
}

}  // namespace

constexpr JsonReader<Record> record_reader{complaint};

Record parse_record(std::string_view line) {
  check_size(line);
  Record record = Record::parse(line, nullptr, /*allow_exceptions=*/false);
  if (!record.is_object()) throw InputError("it is not a JSON object on one line");
  return record;
}

std::string print_record(const Record& record) {
  // A name or a remark can quote a file name, which need not be UTF-8.
  return record.dump(-1, ' ', false, Record::error_handler_t::replace);
}

}  // namespace tilewright::detail
