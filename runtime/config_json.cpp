#include "runtime/config_json.h"

#include <fmt/format.h>

#include <limits>
#include <set>
#include <vector>

#include "tilewright/error.h"

namespace tilewright {
namespace {

/// Follows the parser's events, to refuse repeated keys and sizes past the limits as soon as they appear.
class StructureChecker {
 public:
  void on_event(Json::parse_event_t event, const Json& value) {
    using Event = Json::parse_event_t;
    if (event == Event::object_start || event == Event::array_start) {
      if (open_.size() == max_config_depth) {
        throw InputError(
            fmt::format("values are nested more than {} deep, which no config needs", max_config_depth));
      }
      open_.emplace_back();
    } else if (event == Event::object_end || event == Event::array_end) {
      open_.pop_back();
    } else if (event == Event::key) {
      add_key(value.get<std::string>());
    }
  }

 private:
  struct Container {
    std::set<std::string> keys;
    std::string latest_key;
  };

  void add_key(const std::string& name) {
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
  }

  std::vector<Container> open_;
};

std::string_view without_exception_tag(std::string_view message) {
  std::size_t tag_end = message.find("] ");
  return tag_end == std::string_view::npos ? message : message.substr(tag_end + 2);
}

bool fits_int64(const Json& value) {
  if (value.is_number_unsigned())
    return value.get<std::uint64_t>() <= std::numeric_limits<std::int64_t>::max();
  return value.is_number_integer();
}

}  // namespace

Json parse_config_json(std::string_view text) {
  if (text.size() > max_config_bytes) {
    throw InputError(
        fmt::format("{} bytes is over the limit of {} for a config", text.size(), max_config_bytes));
  }
  // The parser would take a zero byte for the end of the text.
  if (text.find('\0') != std::string_view::npos) {
    throw InputError("the text has zero bytes, so it is UTF-16 or binary. Save it as UTF-8.");
  }
  StructureChecker checker;
  try {
    return Json::parse(text, [&](int /*depth*/, Json::parse_event_t event, const Json& value) {
      checker.on_event(event, value);
      return true;
    });
  } catch (const Json::exception& error) {
    throw InputError(
        fmt::format("not valid JSON: {}. Use double quotes, with no comments or trailing commas.",
                    without_exception_tag(error.what())));
  }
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
    if (!fits_int64(item.value())) {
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
