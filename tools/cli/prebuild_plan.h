// Which variants the flags of `prebuild` ask for.
#pragma once

#include <vector>

#include "runtime/cache/manifest.h"
#include "tools/cli/commands.h"

namespace tilewright::cli {

/// Each once.
std::vector<detail::RecordedVariant> plan_prebuild(const Options& options);

}  // namespace tilewright::cli
