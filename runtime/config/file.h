// A config file on disk, together with its companion under `tilewright/`.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/config/table.h"

namespace tilewright {

/// How the name of a file begins that an `Autotuner` wrote for a user's own kernel.
constexpr std::string_view own_kernel_prefix = "kernel=";

struct StoredTable {
  std::filesystem::path path;
  ConfigTable rows;
};

struct ConfigFile {
  StoredTable own;
  /// Only if it can be read, and was written together with what `own` now holds.
  std::optional<StoredTable> companion = {};
  bool edited_since_tuning = false;  ///< There is a companion, but for other content.
  std::string companion_error = {};  ///< There is a companion, but it cannot be read.

  const StoredTable& preferred() const { return companion ? *companion : own; }
};

/// Errors name the file. A companion's own path may be given, and it is then read alone.
ConfigFile read_config_file(const std::filesystem::path& path);

/// `name` is spelled as SGLang does, with `[128, 128]`; vLLM's `[128,128]` is found too.
std::optional<std::filesystem::path> find_config_file(const std::filesystem::path& directory,
                                                      const std::string& name);

/// The vendor's name with an underscore for each space, slash and control character.
std::string device_name_in_files(std::string_view device_name);

/// Throws `SystemError` unless files can then be written in it.
void create_config_directory(const std::filesystem::path& directory);

/// Throws now whatever `merge_into_config_file` would throw later. Creates the folders.
void check_config_file_writable(const std::filesystem::path& directory, const std::string& name);

/// Adds `portable` to the file and `best` to its companion. Rows of other batch sizes are kept, and of
/// two rows for one batch size the later; the companion keeps both if their problems differ. With no `best`,
/// a file that has no companion gets none. An older row that `is_usable` refuses is never kept beside a
/// newer.
void merge_into_config_file(const std::filesystem::path& directory, const std::string& name,
                            const ConfigTable& portable, const ConfigTable& best,
                            const std::function<bool(const Config&)>& is_usable = nullptr);

std::filesystem::path companion_path(const std::filesystem::path& file);

}  // namespace tilewright
