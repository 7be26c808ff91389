// Where an `Autotuner` keeps its winners: a config file for each key and device, with a row for each version
// of the kernel's code, the latest first.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/config/table.h"
#include "tilewright/device.h"

namespace tilewright::tuner {

struct StoredWinner {
  Config config;
  /// Hashes of its trace, and of that of the default, which it was held against. Empty if the file has none.
  std::string code;
  std::string default_code;
  std::string launch;  ///< A hash of the grid, extents, strides and scalars that it was checked with.
};

class WinnerFiles {
 public:
  /// With no `directory`, they are written in the cache's folder.
  WinnerFiles(std::string name, const std::vector<Config>& configs, std::filesystem::path directory);

  /// From every folder that is searched, in order. A winner among other configs than today's is left out.
  std::vector<StoredWinner> read(Device device, std::string_view key) const;
  /// Only warns if it cannot.
  void store(Device device, std::string_view key, const StoredWinner& winner, Measurement measured) const;

 private:
  std::string file_name(Device device, std::string_view key) const;
  /// Empty if there is nowhere to store.
  std::filesystem::path directory() const;
  ConfigTable current_rows(const std::filesystem::path& folder, const std::string& name) const;

  std::string name_;
  std::string configs_hash_;
  std::filesystem::path directory_;
};

}  // namespace tilewright::tuner
