// Strict JSON for configs: what other readers resolve silently, such as a repeated key, is an error here.
#pragma once

#include <cstddef>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "tilewright/config.h"

namespace tilewright {

/// Keeps the order of keys, which breaks ties between batch sizes.
using Json = nlohmann::ordered_json;

constexpr std::size_t max_config_bytes = std::size_t{4} << 20;
constexpr std::size_t max_config_depth = 8;
constexpr std::size_t max_config_keys = 4096;  ///< In one object.

/// These throw `InputError`; the caller adds where the text came from.
Json parse_config_json(std::string_view text);
Config config_from_json(const Json& object);

Json config_to_json(const Config& config);
std::string to_one_line(const Json& value);
/// Four spaces and a final newline, as SGLang and vLLM write their files.
std::string to_indented(const Json& value);
/// A value as a message shows it: itself if it is short, else its kind.
std::string describe_json(const Json& value);

}  // namespace tilewright
