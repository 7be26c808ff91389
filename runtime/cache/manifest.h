// The variants that a program has used, a line each. docs/cache.md describes the format.
#pragma once

#include <cstddef>
#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/support/fork.h"
#include "tilewright/detail/executable.h"

namespace tilewright::detail {

constexpr std::size_t max_manifest_bytes = std::size_t{1} << 30;

struct RecordedVariant {
  Trace trace;
  std::string target;  ///< Where it was used. The trace itself suits any target.
};

struct Manifest {
  std::vector<RecordedVariant> variants;
  std::size_t torn_bytes = 0;  ///< Of a last line that its writer did not finish.
};

std::string print_manifest_line(const RecordedVariant& variant);
/// Errors are `InputError`s that name the line and the key, and the file too if there is one.
Manifest parse_manifest(std::string_view text);
Manifest read_manifest(const std::filesystem::path& path);

/// Adds to a manifest what it does not have. Threads and processes may share one file.
class ManifestRecorder {
 public:
  explicit ManifestRecorder(std::filesystem::path path) : path_(std::move(path)) {}

  /// Trouble is a warning, and a file that is not a manifest is left as it is.
  void record(const RecordedVariant& variant);

 private:
  void append(const RecordedVariant& variant);

  std::filesystem::path path_;
  ForkSafeMutex mutex_;
  std::set<std::string> recorded_;
  std::size_t bytes_read_ = 0;
};

}  // namespace tilewright::detail
