#include "runtime/cache/options.h"

#include <fmt/format.h>

#include <cctype>
#include <charconv>
#include <cmath>

#include "runtime/support/environment.h"
#include "runtime/support/files.h"

namespace tilewright::detail {
namespace {

namespace fs = std::filesystem;

/// In lower case, without white space.
std::string squeezed(std::string_view text) {
  std::string result;
  for (const unsigned char c : text) {
    if (std::isspace(c) == 0) result += static_cast<char>(std::tolower(c));
  }
  return result;
}

MissPolicy default_miss_policy() {
  const std::string text = environment_variable("TILEWRIGHT_ON_MISS");
  const std::string word = squeezed(text);
  if (word.empty() || word == "compile") return MissPolicy::compile;
  if (word == "warn") return MissPolicy::warn;
  if (word == "fail") return MissPolicy::fail;
  throw InputError(fmt::format("TILEWRIGHT_ON_MISS is \"{}\", but must be compile, warn or fail", text));
}

}  // namespace

std::vector<fs::path> default_prebuilt_directories() {
  std::vector<fs::path> directories = directories_in_variable("TILEWRIGHT_PREBUILT_DIR");
  std::error_code ignored;
  for (const fs::path& shipped : {fs::read_symlink("/proc/self/exe", ignored).concat(".kernels"),
                                  library_directory().parent_path() / "share" / "tilewright" / "kernels"}) {
    if (shipped.is_absolute() && fs::is_directory(shipped, ignored)) directories.push_back(shipped);
  }
  return directories;
}

fs::path default_cache_directory() {
  const fs::path named = environment_variable("TILEWRIGHT_CACHE_DIR");
  return named.empty() ? xdg_directory("XDG_CACHE_HOME", ".cache") : named;
}

CacheOptions default_cache_options() {
  CacheOptions options{.directory = default_cache_directory(),
                       .prebuilt_directories = default_prebuilt_directories(),
                       .on_miss = default_miss_policy(),
                       .manifest = environment_variable("TILEWRIGHT_RECORD")};
  if (const std::string limit = environment_variable("TILEWRIGHT_CACHE_LIMIT"); !limit.empty()) {
    options.max_bytes = parse_byte_count(limit, "TILEWRIGHT_CACHE_LIMIT");
  }
  return options;
}

std::int64_t parse_byte_count(std::string_view text, std::string_view source) {
  const std::string word = squeezed(text);
  double count = 0;
  const auto [end, error] =
      std::from_chars(word.data(), word.data() + word.size(), count, std::chars_format::fixed);
  std::string_view unit(end, word.data() + word.size());
  if (unit.ends_with('b')) unit.remove_suffix(1);
  if (unit.size() == 2 && unit.ends_with('i')) unit.remove_suffix(1);
  const std::size_t power = unit.empty() ? 0 : std::string_view(" kmgt").find(unit);
  if (error == std::errc() && unit.size() <= 1 && power != std::string_view::npos) {
    count = std::ldexp(count, 10 * static_cast<int>(power));
    if (count >= 0 && count < 0x1p62) return static_cast<std::int64_t>(count);
  }
  throw InputError(fmt::format("{} is \"{}\", but must be a size such as 500M or 4G", source, text));
}

}  // namespace tilewright::detail
