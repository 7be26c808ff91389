// Takes typed values out of a JSON object. Errors are `InputError`s that name the key.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runtime/support/text.h"

namespace tilewright::detail {

/// What `value` would have to be to give a `T`, or null if it is that. A class is read from an object.
template <typename T, typename Value>
const char* unmet_type(const Value& value) {
  if constexpr (std::same_as<T, bool>) {
    return value.is_boolean() ? nullptr : "true or false";
  } else if constexpr (std::integral<T>) {
    const bool fits = value.is_number_unsigned()
                          ? std::in_range<T>(std::uint64_t(value))
                          : value.is_number_integer() && std::in_range<T>(std::int64_t(value));
    return fits ? nullptr : "a whole number within its range";
  } else if constexpr (std::floating_point<T>) {
    return value.is_number() ? nullptr : "a number";
  } else if constexpr (std::same_as<T, std::string>) {
    return value.is_string() ? nullptr : "a string";
  } else if constexpr (requires { requires std::same_as<T, std::vector<typename T::value_type>>; }) {
    if (!value.is_array()) return "an array";
    for (const Value& element : value) {
      if (const char* type = unmet_type<typename T::value_type>(element)) return type;
    }
    return nullptr;
  } else {
    return value.is_object() ? nullptr : "an object";
  }
}

template <typename Value>
struct JsonReader {
  /// Each format has its own words for a bad key. `found` is null if the key is missing.
  std::string (*complaint)(const std::string& key, const Value* found, const char* type);

  template <typename T>
  T required(const Value& object, const std::string& key) const {
    const auto found = object.find(key);
    if (found == object.end()) throw InputError(complaint(key, nullptr, ""));
    if (const char* type = unmet_type<T>(*found)) throw InputError(complaint(key, &*found, type));
    return naming('"' + key + '"', [&] { return found->template get<T>(); });
  }

  template <typename T>
  std::optional<T> optional(const Value& object, const std::string& key) const {
    return object.contains(key) ? std::optional(required<T>(object, key)) : std::nullopt;
  }
};

}  // namespace tilewright::detail
