#include "tilewright/config.h"

#include <algorithm>

#include "runtime/config/json.h"

namespace tilewright {

Config::Config(std::initializer_list<Entry> entries) {
  for (const auto& [name, value] : entries) set(name, value);
}

Config Config::parse(std::string_view json) { return config_from_json(parse_config_json(json)); }

std::string Config::to_json() const { return to_one_line(config_to_json(*this)); }

std::optional<std::int64_t> Config::find(std::string_view name) const {
  auto entry = std::ranges::find(entries_, name, &Entry::first);
  return entry == entries_.end() ? std::nullopt : std::optional(entry->second);
}

void Config::set(std::string_view name, std::int64_t value) {
  auto entry = std::ranges::find(entries_, name, &Entry::first);
  if (entry == entries_.end()) {
    entries_.emplace_back(name, value);
  } else {
    entry->second = value;
  }
}

bool Config::operator==(const Config& other) const {
  return std::ranges::is_permutation(entries_, other.entries_);
}

}  // namespace tilewright
