#pragma once

#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "tests/support/environment.h"
#include "tilewright/config.h"

namespace tilewright::testing {

/// An empty folder at the head of the config search path, until destruction.
class ConfigDirectory {
 public:
  ConfigDirectory() { set_config_directories({path()}); }
  ConfigDirectory(const ConfigDirectory&) = delete;
  ConfigDirectory& operator=(const ConfigDirectory&) = delete;
  ~ConfigDirectory() { set_config_directories({}); }

  const std::filesystem::path& path() const { return directory_.path(); }

  std::filesystem::path write(const std::filesystem::path& name, std::string_view content) const {
    std::filesystem::path file = path() / name;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file, std::ios::binary) << content;
    return file;
  }

 private:
  TemporaryDirectory directory_;
};

}  // namespace tilewright::testing
