// One file for each variant. Trouble with the disk is a warning, and costs only a compile.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "runtime/backend.h"

namespace tilewright::detail {

/// The directory that the environment names, if any.
std::filesystem::path default_cache_directory();

class DiskCache {
 public:
  /// With an empty path, nothing is found or stored.
  explicit DiskCache(std::filesystem::path directory) : directory_(std::move(directory)) {}

  std::filesystem::path path_of(const std::string& key) const { return directory_ / (key + ".kernel"); }
  std::optional<KernelImage> find(const std::string& key) const;
  void store(const std::string& key, const KernelImage& image) const;

 private:
  std::filesystem::path directory_;
};

}  // namespace tilewright::detail
