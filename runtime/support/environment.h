#pragma once

#include <cstdlib>
#include <filesystem>
#include <sstream>
#include <string>
#include <vector>

namespace tilewright::detail {

/// Empty if it is not set.
inline std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

/// Separated by colons, as in $PATH.
inline std::vector<std::filesystem::path> directories_in_variable(const char* name) {
  std::vector<std::filesystem::path> directories;
  std::istringstream list(environment_variable(name));
  for (std::string directory; std::getline(list, directory, ':');) {
    if (!directory.empty()) directories.emplace_back(directory);
  }
  return directories;
}

/// Ours, under the XDG variable or else under `$HOME/in_home`. Empty if neither is set.
inline std::filesystem::path xdg_directory(const char* name, const char* in_home) {
  // The XDG specification says to ignore relative paths.
  std::filesystem::path base = environment_variable(name);
  if (!base.is_absolute()) base = std::filesystem::path(environment_variable("HOME")) / in_home;
  return base.is_absolute() ? base / "tilewright" : "";
}

}  // namespace tilewright::detail
