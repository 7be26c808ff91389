#include "runtime/config/table.h"

#include <fmt/format.h>

#include <charconv>
#include <map>
#include <set>

#include "runtime/config/json.h"
#include "runtime/support/hash.h"
#include "tilewright/error.h"

namespace tilewright {
namespace {

constexpr int companion_format_version = 1;

std::int64_t parse_batch_size(const std::string& key) {
  std::int64_t m = 0;
  const char* end = key.data() + key.size();
  auto [stop, error] = std::from_chars(key.data(), end, m);
  if (error != std::errc() || stop != end || m < 0) {
    throw InputError(
        "the key is not a batch size. Use whole numbers such as \"16\", and keep notes elsewhere.");
  }
  return m;
}

template <typename ReadRow>
ConfigTable read_rows(const Json& object, ReadRow read_row) {
  if (!object.is_object()) {
    throw InputError(
        fmt::format("found {} where configs by batch size belong. Write {{\"16\": {{...}}, ...}}.",
                    describe_json(object)));
  }
  ConfigTable table;
  std::set<std::int64_t> seen;
  for (const auto& item : object.items()) {
    if (item.key() == "triton_version") continue;  // vLLM's MoE tuner writes it.
    try {
      std::int64_t m = parse_batch_size(item.key());
      if (!seen.insert(m).second)
        throw InputError(fmt::format("batch size {} appears twice. Keep only one.", m));
      table.push_back(read_row(m, item.value()));
    } catch (const InputError& error) {
      throw InputError(fmt::format("entry \"{}\": {}", item.key(), error.what()));
    }
  }
  return table;
}

const Json& member(const Json& object, const char* key, bool (Json::*has_type)() const noexcept) {
  auto value = object.find(key);
  if (value == object.end() || !((*value).*has_type)()) {
    throw InputError(
        fmt::format("\"{}\" is missing or has the wrong type. Tune again to rewrite the file.", key));
  }
  return *value;
}

std::optional<double> optional_number(const Json& entry, const char* key) {
  if (!entry.contains(key)) return std::nullopt;
  return member(entry, key, &Json::is_number).get<double>();
}

ConfigRow read_companion_row(std::int64_t m, const Json& entry) {
  ConfigRow row{m, config_from_json(member(entry, "config", &Json::is_object))};
  if (std::optional<double> microseconds = optional_number(entry, "microseconds")) {
    Measurement measurement{*microseconds, optional_number(entry, "default_microseconds"),
                            optional_number(entry, "portable_microseconds")};
    const Json& provenance = member(entry, "provenance", &Json::is_object);
    for (const auto& item : provenance.items()) {
      measurement.provenance.emplace_back(item.key(),
                                          member(provenance, item.key().c_str(), &Json::is_string));
    }
    measurement.spread = optional_number(entry, "spread");
    row.measurement = std::move(measurement);
  }
  if (entry.contains("others")) {
    for (const Json& other : member(entry, "others", &Json::is_array))
      row.others.push_back(read_companion_row(m, other));
  }
  return row;
}

Json companion_entry(const ConfigRow& row) {
  Json entry = {{"config", config_to_json(row.config)}};
  if (const auto& measured = row.measurement) {
    entry["microseconds"] = measured->microseconds;
    if (measured->spread) entry["spread"] = *measured->spread;
    if (measured->default_microseconds) entry["default_microseconds"] = *measured->default_microseconds;
    if (measured->portable_microseconds) entry["portable_microseconds"] = *measured->portable_microseconds;
    entry["provenance"] = Json::object();
    for (const auto& [name, text] : measured->provenance) entry["provenance"][name] = text;
  }
  for (const ConfigRow& other : row.others) entry["others"].push_back(companion_entry(other));
  return entry;
}

}  // namespace

std::string content_hash(const ConfigTable& table) {
  std::string canonical;
  for (const ConfigRow& row : table) {
    std::map<std::string, std::int64_t> sorted(row.config.begin(), row.config.end());
    canonical += fmt::format("{}:{}\n", row.m, to_one_line(Json(sorted)));
  }
  return detail::hash_hex(canonical);
}

ConfigTable parse_config_table(std::string_view text) {
  return read_rows(parse_config_json(text),
                   [](std::int64_t m, const Json& entry) { return ConfigRow{m, config_from_json(entry)}; });
}

Companion parse_companion(std::string_view text) {
  Json document = parse_config_json(text);
  const Json& version = member(document, "format_version", &Json::is_number_integer);
  if (version != companion_format_version) {
    throw InputError(
        fmt::format("\"format_version\" is {}, and this release reads {}. Upgrade, or tune again.",
                    describe_json(version), companion_format_version));
  }
  return {member(document, "sibling_hash", &Json::is_string),
          read_rows(member(document, "entries", &Json::is_object), read_companion_row)};
}

bool is_companion(std::string_view text) { return parse_config_json(text).contains("format_version"); }

std::string print_config_table(const ConfigTable& table) {
  Json document = Json::object();
  for (const ConfigRow& row : table) document[std::to_string(row.m)] = config_to_json(row.config);
  return to_indented(document);
}

std::string print_companion(const Companion& companion) {
  Json entries = Json::object();
  for (const ConfigRow& row : companion.table) entries[std::to_string(row.m)] = companion_entry(row);
  return to_indented({{"format_version", companion_format_version},
                      {"sibling_hash", companion.sibling_hash},
                      {"entries", entries}});
}

}  // namespace tilewright
