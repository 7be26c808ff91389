// The config files that a command is given.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "runtime/config/file.h"
#include "tuner/workload.h"

namespace tilewright::tuner {

/// Visits each entry once for each of its problems. An `InputError` comes to name the file and the entry.
void for_each_entry(const StoredTable& table, const std::function<void(const ConfigRow&)>& visit);

/// Reads the file, and validates its entries for the kernel that its name points to.
ConfigFile read_valid_file(const std::filesystem::path& path);

/// Likewise, and refuses one whose companion cannot be read.
ConfigFile read_intact_file(const std::filesystem::path& path);

/// Each file, and the config files in each folder. Throws `InputError` if that comes to none.
std::vector<std::filesystem::path> files_named(const std::vector<std::string>& paths);

/// Without a file in vLLM's spelling whose neighbour in SGLang's is there too, since a look-up takes the
/// latter.
std::vector<std::filesystem::path> without_shadowed(const std::vector<std::filesystem::path>& files);

/// A winner in a config file, with the workload that it was timed on.
struct TunedEntry {
  std::int64_t m = 0;
  Config config;
  double microseconds = 0;
  std::shared_ptr<const Workload> workload;  ///< Null if the file does not say enough to make it.
};

/// None if the file has no companion, or is not a library kernel's on this device.
std::vector<TunedEntry> tuned_entries(const ConfigFile& file, const DeviceProperties& device);

}  // namespace tilewright::tuner
