#include "runtime/config/table.h"

#include <fmt/format.h>

#include <map>
#include <set>

#include "runtime/config/json.h"
#include "runtime/support/hash.h"
#include "runtime/support/json_reader.h"
#include "tilewright/error.h"

namespace tilewright {
namespace {

constexpr int companion_format_version = 1;

std::int64_t parse_batch_size(const std::string& key) {
  const std::optional<std::int64_t> m = detail::parse_number<std::int64_t>(key);
  if (!m || *m < 0) {
    throw InputError(
        "the key is not a batch size. Use whole numbers such as \"16\", and keep notes elsewhere.");
  }
  return *m;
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
    detail::naming(fmt::format("entry \"{}\"", item.key()), [&] {
      const std::int64_t m = parse_batch_size(item.key());
      if (!seen.insert(m).second)
        throw InputError(fmt::format("batch size {} appears twice. Keep only one.", m));
      table.push_back(read_row(m, item.value()));
    });
  }
  return table;
}

std::string complaint(const std::string& key, const Json* /*found*/, const char* /*type*/) {
  return fmt::format("\"{}\" is missing or has the wrong type. Tune again to rewrite the file.", key);
}

constexpr detail::JsonReader<Json> reader{complaint};

ConfigRow read_companion_row(std::int64_t m, const Json& entry) {
  ConfigRow row{m, config_from_json(reader.required<Json>(entry, "config"))};
  if (const auto microseconds = reader.optional<double>(entry, "microseconds")) {
    row.measurement = {*microseconds, reader.optional<double>(entry, "default_microseconds"),
                       reader.optional<double>(entry, "portable_microseconds")};
    const auto provenance = reader.required<Json>(entry, "provenance");
    for (const auto& item : provenance.items())
      row.measurement->provenance.emplace_back(item.key(),
                                               reader.required<std::string>(provenance, item.key()));
    row.measurement->spread = reader.optional<double>(entry, "spread");
  }
  if (entry.contains("others")) {
    for (const Json& other : reader.required<std::vector<Json>>(entry, "others"))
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
  const auto version = reader.required<std::int64_t>(document, "format_version");
  if (version != companion_format_version) {
    throw InputError(
        fmt::format("\"format_version\" is {}, and this release reads {}. Upgrade, or tune again.", version,
                    companion_format_version));
  }
  return {reader.required<std::string>(document, "sibling_hash"),
          read_rows(reader.required<Json>(document, "entries"), read_companion_row)};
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
