// Which variants the flags of `prebuild` ask for, and making them.
#pragma once

#include "runtime/cache/manifest.h"
#include "tuner/models/shapes.h"

namespace tilewright::tuner {

struct PrebuildRequest {
  ShapeRequest shapes;
  std::vector<std::string> config_folders;
  std::vector<std::string> manifests;
  std::vector<std::string> host_options;
  std::vector<std::string> targets;
  std::vector<std::string> device_names;
  std::vector<std::string> device_ids;
  std::optional<int> processors;
  std::int64_t max_m = std::int64_t{1} << 20;
};

struct PlannedVariant : detail::RecordedVariant {
  std::string key;
  std::string status = "planned";  ///< Or compiled, present, failed.
  std::string error = {};
};

/// Each once.
std::vector<PlannedVariant> plan_prebuild(const PrebuildRequest& request);
/// On all cores. `is_shared` lets all users read the directory.
void prebuild(std::vector<PlannedVariant>& variants, const std::filesystem::path& directory, bool is_shared);

}  // namespace tilewright::tuner
