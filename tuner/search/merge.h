// `config merge`: combining the files of several runs.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace tilewright::tuner {

/// Merges the files, or folders of them, into those of the same names in `directory`. `merged` hears of each
/// that is written, and of how many went into it.
void merge_config_files(const std::vector<std::string>& paths, const std::filesystem::path& directory,
                        const std::function<void(const std::filesystem::path&, std::size_t sources)>& merged);

}  // namespace tilewright::tuner
