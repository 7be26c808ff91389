// A writable directory over read-only ones. Trouble with the disk is a warning, and costs only a compile.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "runtime/cache/entry.h"
#include "tilewright/cache.h"

namespace tilewright::detail {

class DiskCache {
 public:
  /// With an empty path, nothing is stored.
  explicit DiskCache(std::filesystem::path directory, const std::vector<std::filesystem::path>& prebuilt = {},
                     std::int64_t max_bytes = CacheOptions().max_bytes);

  /// The directories searched, in order.
  const std::vector<std::filesystem::path>& layers() const { return layers_; }
  /// From the first layer that has it intact and suitable.
  std::optional<Entry> find(const std::string& key, const std::function<bool(const Entry&)>& suits) const;
  /// Of all layers, each once.
  std::vector<std::string> keys() const;
  void store(const Entry& entry) const;

 private:
  void make_room(const std::string& key, std::int64_t bytes) const;

  std::filesystem::path directory_;
  std::vector<std::filesystem::path> layers_;
  std::int64_t max_bytes_;
};

}  // namespace tilewright::detail
