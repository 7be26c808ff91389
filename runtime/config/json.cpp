#include "runtime/config/json.h"

#include <fmt/format.h>

#include <set>
#include <vector>

#include "runtime/support/json_reader.h"
#include "tilewright/error.h"

namespace tilewright {
namespace {

std::string_view without_exception_tag(std::string_view message) {
  std::size_t tag_end = message.find("] ");
  return tag_end == std::string_view::npos ? message : message.substr(tag_end + 2);
}

/// Refuses repeated keys and sizes past the limits before anything is built. A pass of its own, since the
/// parser's callback form takes quadratic time on a long list of objects.
class StructureChecker final : public nlohmann::json_sax<Json> {
 public:
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool start_object(std::size_t /*size*/) override { return open(); }
  bool start_array(std::size_t /*size*/) override { return open(); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(string_t& name) override {
    Container& object = open_.back();
    if (!object.keys.insert(name).second) {
      std::string owner =
          open_.size() > 1 ? fmt::format(" in \"{}\"", open_[open_.size() - 2].latest_key) : "";
      throw InputError(fmt::format("the key \"{}\" appears twice{}. Keep only one.", name, owner));
    }
    if (object.keys.size() > max_config_keys) {
      throw InputError(fmt::format("an object has more than the limit of {} keys", max_config_keys));
    }
    object.latest_key = name;
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    throw InputError(fmt::format(
        "not valid JSON: {}. Save it as UTF-8. Use double quotes, with no comments or trailing commas.",
        without_exception_tag(error.what())));
  }

 private:
  struct Container {
    std::set<std::string> keys;
    std::string latest_key;
  };

  bool open() {
    if (open_.size() == max_config_depth) {
      throw InputError(
          fmt::format("values are nested more than {} deep, which no config needs", max_config_depth));
    }
    open_.emplace_back();
    return true;
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  std::vector<Container> open_;
};

}  // namespace

Json parse_config_json(std::string_view text) {
  if (text.size() > max_config_bytes) {
    throw InputError(
        fmt::format("{} bytes is over the limit of {} for a config", text.size(), max_config_bytes));
  }
  StructureChecker checker;
  Json::sax_parse(text, &checker);
  // The parser takes a zero byte for the end of the text, and would pass over the rest.
  if (const std::size_t zero = text.find('\0'); zero != std::string_view::npos)
    throw InputError(fmt::format("not valid JSON: byte {} is zero. Save it as UTF-8.", zero + 1));
  return Json::parse(text);
}

Config config_from_json(const Json& object) {
  if (!object.is_object()) {
    throw InputError(fmt::format("found {} where a config belongs. Write one like {{\"BLOCK_SIZE_M\": 64}}.",
                                 describe_json(object)));
  }
  Config config;
  for (const auto& item : object.items()) {
    // The switches in SGLang's files.
    if ((item.key() == "USE_TMA" || item.key() == "SWAP_AB") && item.value().is_boolean()) {
      config.set(item.key(), item.value().get<bool>() ? 1 : 0);
      continue;
    }
    if (detail::unmet_type<std::int64_t>(item.value()) != nullptr) {
      throw InputError(
          fmt::format("\"{}\" is {}. Write a 64-bit integer, with no quotes, decimal point or exponent.",
                      item.key(), describe_json(item.value())));
    }
    config.set(item.key(), item.value().get<std::int64_t>());
  }
  return config;
}

Json config_to_json(const Config& config) {
  Json object = Json::object();
  for (const auto& [name, value] : config) object[name] = value;
  return object;
}

std::string to_one_line(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string to_indented(const Json& value) {
  return value.dump(4, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string describe_json(const Json& value) {
  constexpr std::size_t longest_shown = 40;
  std::string text = to_one_line(value);
  return text.size() <= longest_shown ? text : fmt::format("a long {}", value.type_name());
}

}  // namespace tilewright
