// `tune --ray`: the Python side runs the shares on the cluster, and their files are merged here.
#pragma once

#include <vector>

#include "runtime/config/json.h"
#include "tuner/search/run.h"

namespace tilewright::tuner {

struct ClusterOptions {
  std::string address;  ///< Empty to find it.
  std::string device;
  std::string engine;
  std::string library;  ///< A user's source or shared library, as an absolute path.
};

/// Tells `saved` the result of each share as it comes. Returns them all under "files", and any "failures".
Json tune_on_cluster(const std::vector<Job>& jobs, const RunOptions& run, const ClusterOptions& cluster,
                     const std::function<void(const Json&)>& saved);

}  // namespace tilewright::tuner
