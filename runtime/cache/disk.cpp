#include "runtime/cache/disk.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdlib>

#include "runtime/cache/entry.h"
#include "runtime/files.h"
#include "runtime/log.h"
#include "tilewright/error.h"

namespace tilewright::detail {
namespace {

/// Entries are code that will be run, so the directories made for them are the user's alone.
void create_private_directories(const std::filesystem::path& directory) {
  std::filesystem::path prefix;
  for (const std::filesystem::path& part : directory) {
    prefix /= part;
    std::error_code ignored;
    if (std::filesystem::is_directory(prefix, ignored)) continue;
    if (mkdir(prefix.c_str(), 0700) != 0 && errno != EEXIST) {
      throw SystemError(fmt::format("cannot create {}: {}", prefix.native(), describe_errno(errno)));
    }
  }
}

std::filesystem::path path_in(const char* variable) {
  const char* value = std::getenv(variable);
  return value == nullptr ? "" : value;
}

}  // namespace

std::filesystem::path default_cache_directory() {
  if (auto named = path_in("TILEWRIGHT_CACHE_DIR"); !named.empty()) return named;
  // The XDG specification says to ignore relative paths.
  if (const auto base = path_in("XDG_CACHE_HOME"); base.is_absolute()) return base / "tilewright";
  if (const auto home = path_in("HOME"); home.is_absolute()) return home / ".cache" / "tilewright";
  return {};
}

std::optional<KernelImage> DiskCache::find(const std::string& key) const {
  const std::filesystem::path path = path_of(key);
  std::error_code ignored;
  if (directory_.empty() || !std::filesystem::is_regular_file(path, ignored)) return std::nullopt;
  try {
    return decode_entry(key, read_file(path, max_entry_bytes));
  } catch (const InputError& error) {
    warn(fmt::format("the cache entry {} is damaged and will be rebuilt: {}", path.native(), error.what()));
  } catch (const SystemError& error) {
    warn_once("read " + directory_.native(), fmt::format("compiling again, because {}", error.what()));
  }
  return std::nullopt;
}

void DiskCache::store(const std::string& key, const KernelImage& image) const {
  if (directory_.empty()) return;
  try {
    create_private_directories(directory_);
    write_file_atomically(path_of(key), encode_entry(key, image), Durability::buffered);
  } catch (const SystemError& error) {
    warn_once("write " + directory_.native(),
              fmt::format("compiled kernels are kept in memory only: {}. Set TILEWRIGHT_CACHE_DIR to a "
                          "writable directory.",
                          error.what()));
  }
}

}  // namespace tilewright::detail
