// One line of JSON, as entries and manifests hold it. Errors are `InputError`s that name the key.
#pragma once

#include <fmt/format.h>

#include <concepts>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tilewright/error.h"

namespace tilewright::detail {

using Record = nlohmann::json;

constexpr int max_record_depth = 8;
constexpr std::size_t max_record_values = std::size_t{1} << 20;

/// Always an object.
Record parse_record(std::string_view line);
/// With no line break in it or after it.
std::string print_record(const Record& record);

template <typename T>
void read_value(const Record& value, T& into) {
  if constexpr (std::same_as<T, bool>) {
    if (!value.is_boolean()) throw InputError("it must be true or false");
  } else if constexpr (std::integral<T>) {
    const bool fits = value.is_number_unsigned()
                          ? std::in_range<T>(value.get<std::uint64_t>())
                          : value.is_number_integer() && std::in_range<T>(value.get<std::int64_t>());
    if (!fits) throw InputError("it must be a whole number within its range");
  } else if constexpr (std::same_as<T, std::string>) {
    if (!value.is_string()) throw InputError("it must be a string");
  } else if constexpr (std::is_enum_v<T>) {
    std::underlying_type_t<T> number{};
    read_value(value, number);
  } else {
    if (!value.is_object()) throw InputError("it must be an object");
  }
  value.get_to(into);
}

template <typename T>
void read_value(const Record& value, std::vector<T>& into) {
  if (!value.is_array()) throw InputError("it must be an array");
  into.clear();
  for (const Record& element : value) read_value(element, into.emplace_back());
}

/// Leaves `into` alone if there is no such key, so that a later release can add one.
template <typename T>
void read_optional(const Record& record, const char* key, T& into) {
  try {
    if (const auto found = record.find(key); found != record.end()) read_value(*found, into);
  } catch (const InputError& error) {
    throw InputError(fmt::format("\"{}\": {}", key, error.what()));
  }
}

template <typename T>
T read_required(const Record& record, const char* key) {
  if (!record.contains(key)) throw InputError(fmt::format("\"{}\" is missing", key));
  T value{};
  read_optional(record, key, value);
  return value;
}

}  // namespace tilewright::detail
