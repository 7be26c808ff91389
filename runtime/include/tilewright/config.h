// The knobs of a library kernel, and where the files that hold tuned ones are looked for.
#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tilewright {

/// Names with integer values, in the order they were first set: `{{"BLOCK_SIZE_M", 64}, {"num_warps", 4}}`.
class Config {
 public:
  using Entry = std::pair<std::string, std::int64_t>;

  Config() = default;
  Config(std::initializer_list<Entry> entries);
  /// Reads one flat JSON object of integers.
  static Config parse(std::string_view json);
  /// On one line.
  std::string to_json() const;

  std::optional<std::int64_t> find(std::string_view name) const;
  void set(std::string_view name, std::int64_t value);

  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

  /// The order of the names does not matter.
  bool operator==(const Config& other) const;

 private:
  std::vector<Entry> entries_;
};

/// The folders searched for config files, in order: those given to `set_config_directories`, or else those
/// in $TILEWRIGHT_CONFIG_DIR (separated by colons); then ~/.config/tilewright/configs, except in a build
/// tree; and last the one installed with the library.
std::vector<std::filesystem::path> config_directories();
/// Also forgets the files read so far. An empty list goes back to $TILEWRIGHT_CONFIG_DIR.
void set_config_directories(std::vector<std::filesystem::path> directories);

}  // namespace tilewright
