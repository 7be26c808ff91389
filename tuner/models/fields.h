// The fields of a Hugging Face config.
#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <set>
#include <string>
#include <vector>

#include "runtime/config/json.h"

namespace tilewright::tuner {

/// As Python's `json` wrote it, whose infinities and NaNs become null.
Json read_model_json(const std::filesystem::path& file);

/// A field that is null counts as missing, and one of the wrong type is an `InputError`.
class Fields {
 public:
  explicit Fields(const Json& object) : object_(object) {}

  /// Null if it is missing.
  const Json& find(const char* key) const;
  /// These give 0 or nothing if it is missing. Of several spellings, the first that has a value is taken.
  /// A number may be repeated in a list, once for each layer.
  std::int64_t number(const char* key) const;
  std::int64_t number(std::initializer_list<const char*> keys) const;
  std::string word(std::initializer_list<const char*> keys) const;
  std::vector<std::string> words(const char* key) const;
  bool is_on(const char* key, bool otherwise = false) const;
  /// The first of these spellings that has a number, or else the first.
  const char* key_among(std::initializer_list<const char*> keys) const;
  std::int64_t required(const char* key) const;

  /// Those that nothing has asked for, and whose names and values say that they size something.
  std::vector<std::string> unread_sizes() const;

 private:
  const Json& object_;
  mutable std::set<std::string> read_;
};

std::int64_t to_dimension(const Json& value, std::string_view key);

}  // namespace tilewright::tuner
