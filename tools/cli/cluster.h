// `tune --ray`: the Python side runs the shares on the cluster, and their files are merged here.
#pragma once

#include <vector>

#include "tools/cli/commands.h"
#include "tuner/search/run.h"

namespace tilewright::cli {

/// Returns the exit status.
int tune_on_cluster(const Options& options, const std::vector<tuner::Job>& jobs,
                    const tuner::RunOptions& run);

}  // namespace tilewright::cli
