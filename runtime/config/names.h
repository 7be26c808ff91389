// Reading the names of config files, which are fields such as `N=7168` between commas.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tilewright {

/// Between the commas that are not in brackets, with no spaces and no `.json`.
std::vector<std::string> fields_of(std::string_view name);
/// The value of `field=`. That of `block_shape` is given with no space: `[128,128]`.
std::optional<std::string> field_of_name(std::string_view name, std::string_view field);

/// With `[128, 128]` for vLLM's `[128,128]`.
std::string sglang_spelling(std::string name);

/// The `.json` files directly in the folder, sorted. None if it cannot be read.
std::vector<std::filesystem::path> config_files_in(const std::filesystem::path& directory);

/// Up to three of `files` whose names differ from `name` in one field, the likeliest to have been meant
/// first.
std::vector<std::filesystem::path> near_matches(std::string_view name,
                                                const std::vector<std::filesystem::path>& files);

}  // namespace tilewright
