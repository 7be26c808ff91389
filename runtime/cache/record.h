// One line of JSON, as entries and manifests hold it. Errors are `InputError`s that name the key.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "runtime/support/json_reader.h"

namespace tilewright::detail {

using Record = nlohmann::json;

/// Always an object.
Record parse_record(std::string_view line);
/// With no line break in it or after it.
std::string print_record(const Record& record);

extern const JsonReader<Record> record_reader;

}  // namespace tilewright::detail
