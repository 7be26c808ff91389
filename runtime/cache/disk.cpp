#include "runtime/cache/disk.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "runtime/cache/directory.h"
#include "runtime/support/log.h"
#include "tilewright/error.h"

namespace tilewright::detail {
namespace {

namespace fs = std::filesystem;

void warn_unreadable(const fs::path& layer, std::string_view reason) {
  warn_once(
      "read " + layer.native(),
      fmt::format("passing over a cache: {}. If another user made it, use `tilewright prebuild --shared` "
                  "or chmod.",
                  reason));
}

std::optional<Entry> read_if_intact(const fs::path& layer, const std::string& key, bool is_writable) {
  const fs::path path = entry_path(layer, key);
  std::error_code error;
  if (!fs::is_regular_file(path, error)) {
    if (error == std::errc::permission_denied) {
      warn_unreadable(layer, fmt::format("cannot read {}: {}", layer.native(), error.message()));
    }
    return std::nullopt;
  }
  try {
    return read_entry(path);
  } catch (const OtherFormatError&) {
    return std::nullopt;
  } catch (const InputError& damage) {
    if (!fs::exists(path, error)) return std::nullopt;  // Another process has just evicted it.
    if (is_writable && fs::remove(path, error)) {
      warn(fmt::format("{}. It is removed, and will be rebuilt.", damage.what()));
    } else {
      warn_once(path.native(), fmt::format("{}. Prebuild that cache again to repair it.", damage.what()));
    }
  } catch (const SystemError& failure) {
    warn_unreadable(layer, failure.what());
  }
  return std::nullopt;
}

}  // namespace

DiskCache::DiskCache(fs::path directory, const std::vector<fs::path>& prebuilt, std::int64_t max_bytes)
    : directory_(std::move(directory)), layers_(prebuilt), max_bytes_(max_bytes) {
  layers_.insert(layers_.begin(), directory_);
  std::erase(layers_, fs::path());
}

std::optional<Entry> DiskCache::find(const std::string& key,
                                     const std::function<bool(const Entry&)>& suits) const {
  for (const fs::path& layer : layers_) {
    const bool is_writable = layer == directory_;
    std::optional<Entry> entry = read_if_intact(layer, key, is_writable);
    if (!entry || !suits(*entry)) continue;
    if (is_writable) mark_used(entry_path(layer, key));
    return entry;
  }
  return std::nullopt;
}

std::vector<std::string> DiskCache::keys() const {
  std::set<std::string> keys;
  for (const fs::path& layer : layers_) {
    try {
      for (const EntryFile& file : list_entries(layer)) keys.insert(file.path.stem());
    } catch (const SystemError& error) {
      warn_unreadable(layer, error.what());
    }
  }
  return {keys.begin(), keys.end()};
}

/// Listing a large directory at every store would cost more than the compile, and a running total would be
/// one more file to damage. So the key, which is random, picks about 128 stores for each `max_bytes_`
/// written, by whichever processes, and each of those leaves an eighth of the limit free.
void DiskCache::make_room(const std::string& key, std::int64_t bytes) const {
  const double draw = static_cast<double>(std::stoul(key.substr(0, 8), nullptr, 16)) / 0x1p32;
  if (draw * static_cast<double>(max_bytes_) > 128 * static_cast<double>(bytes)) return;
  trim_directory(directory_, std::max<std::int64_t>(max_bytes_ - std::max(max_bytes_ / 8, bytes), 0));
}

void DiskCache::store(const Entry& entry) const {
  if (directory_.empty()) return;
  const std::string bytes = encode_entry(entry);
  if (std::ssize(bytes) > max_bytes_ || bytes.size() > max_entry_bytes) return;
  try {
    make_room(entry.key, std::ssize(bytes));
    write_entry(directory_, entry.key, bytes);
  } catch (const SystemError& error) {
    warn_once("write " + directory_.native(),
              fmt::format("compiled kernels are kept in memory only: {}. Set TILEWRIGHT_CACHE_DIR to a "
                          "writable directory with room.",
                          error.what()));
  }
}

}  // namespace tilewright::detail
