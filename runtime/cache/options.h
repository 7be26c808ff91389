// The cache's settings as the environment and the command line spell them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

#include "tilewright/cache.h"

namespace tilewright::detail {

/// Empty if the environment names none.
std::filesystem::path default_cache_directory();
std::vector<std::filesystem::path> default_prebuilt_directories();
/// Throws `InputError`, naming the variable, if one makes no sense.
CacheOptions default_cache_options();

/// "4096", "500M", "1.5GiB": the units are powers of 1024. An `InputError` names `source`.
std::int64_t parse_byte_count(std::string_view text, std::string_view source);

}  // namespace tilewright::detail
