#pragma once

#include <string_view>
#include <vector>

#include "tools/cli/commands.h"

namespace tilewright::cli {

/// Loads the --library among these words, if there is one, and lists its operations with the library's
/// kernels. The first is then the default kernel.
Options load_library(const std::vector<std::string_view>& words);

}  // namespace tilewright::cli
