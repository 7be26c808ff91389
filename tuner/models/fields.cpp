#include "tuner/models/fields.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "runtime/support/files.h"
#include "runtime/support/text.h"
#include "tilewright/error.h"

namespace tilewright::tuner {
namespace {

/// Far above any model's, and low enough that a product of two cannot overflow.
constexpr std::int64_t max_dimension = std::int64_t{1} << 24;

std::string with_finite_numbers(std::string_view text) {
  constexpr std::array<std::string_view, 3> words = {"-Infinity", "Infinity", "NaN"};
  std::string result;
  for (bool is_quoted = false; !text.empty();) {
    const auto* word = std::ranges::find_if(words, [&](auto each) { return text.starts_with(each); });
    const bool is_number = !is_quoted && word != words.end();
    const std::string_view piece = text.substr(0, is_number ? word->size() : text.front() == '\\' ? 2 : 1);
    is_quoted ^= piece == "\"";
    result += is_number ? "null" : piece;
    text.remove_prefix(piece.size());
  }
  return result;
}

[[noreturn]] void refuse(std::string_view key, const Json& value, std::string_view wanted) {
  throw InputError(fmt::format("\"{}\" is {}, but must be {}", key, describe_json(value), wanted));
}

}  // namespace

Json read_model_json(const std::filesystem::path& file) {
  const std::string text = detail::read_file(file, max_config_bytes);
  return detail::naming(file, [&] { return parse_config_json(with_finite_numbers(text)); });
}

std::int64_t to_dimension(const Json& value, std::string_view key) {
  if (!value.is_number_unsigned() || value.get<std::uint64_t>() > max_dimension)
    refuse(key, value, fmt::format("a whole number up to {}", max_dimension));
  return value.get<std::int64_t>();
}

const Json& Fields::find(const char* key) const {
  static const Json missing;
  read_.insert(key);
  const auto value = object_.find(key);
  return value == object_.end() ? missing : *value;
}

std::int64_t Fields::number(const char* key) const {
  const Json& value = find(key);
  if (value.is_null()) return 0;
  const bool is_repeated = value.is_array() && !value.empty() && value[0].is_number() &&
                           std::ranges::count(value, value[0]) == std::ssize(value);
  return to_dimension(is_repeated ? value[0] : value, key);
}

std::int64_t Fields::number(std::initializer_list<const char*> keys) const {
  std::int64_t first = 0;
  for (const char* key : keys) {
    if (const std::int64_t value = number(key); first == 0) first = value;
  }
  return first;
}

const char* Fields::key_among(std::initializer_list<const char*> keys) const {
  number(keys);  // The others only repeat it.
  const auto* const given = std::ranges::find_if(keys, [&](const char* key) { return number(key) > 0; });
  return given == keys.end() ? *keys.begin() : *given;
}

std::string Fields::word(std::initializer_list<const char*> keys) const {
  for (const char* key : keys) {
    const Json& value = find(key);
    if (value.is_string()) return value.get<std::string>();
    if (!value.is_null()) refuse(key, value, "a string");
  }
  return {};
}

std::vector<std::string> Fields::words(const char* key) const {
  const Json& list = find(key);
  if (list.is_null()) return {};
  if (!list.is_array() || !std::ranges::all_of(list, &Json::is_string))
    refuse(key, list, "a list of strings");
  return list.get<std::vector<std::string>>();
}

bool Fields::is_on(const char* key, bool otherwise) const {
  const Json& value = find(key);
  if (!value.is_null() && !value.is_boolean()) refuse(key, value, "true or false");
  return value.is_null() ? otherwise : value.get<bool>();
}

std::int64_t Fields::required(const char* key) const {
  if (const std::int64_t value = number(key)) return value;
  throw InputError(fmt::format(
      "\"{}\" is missing or 0. Give the model's whole config.json, or else each shape by its flags.", key));
}

std::vector<std::string> Fields::unread_sizes() const {
  constexpr std::array endings = {"_size", "_dim", "_rank", "_heads", "_experts", "_expert", "_mult"};
  std::vector<std::string> unread;
  for (const auto& item : object_.items()) {
    const std::string& key = item.key();
    const bool is_size = (item.value().is_number_unsigned() && item.value() > 0) || item.value().is_array();
    if (is_size && !read_.contains(key) &&
        std::ranges::any_of(endings, [&](const char* ending) { return key.ends_with(ending); }))
      unread.push_back(key);
  }
  return unread;
}

}  // namespace tilewright::tuner
