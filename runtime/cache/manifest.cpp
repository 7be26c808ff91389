#include "runtime/cache/manifest.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>

#include "runtime/cache/entry.h"
#include "runtime/cache/record.h"
#include "runtime/support/files.h"
#include "runtime/support/hash.h"
#include "runtime/support/log.h"
#include "tilewright/error.h"

namespace tilewright::detail {
namespace {

constexpr int format_version = 1;
/// Keys are written in alphabetical order.
constexpr std::string_view line_start = R"({"checksum":")";

/// An edited trace would be stored under the key of the one that the program really makes.
std::string checksum_of(const Trace& trace) { return hash_hex(trace.text + trace.text_without_locations); }

std::string identity_of(const RecordedVariant& variant) { return cache_key(variant.trace, variant.target); }

RecordedVariant parse_line(std::string_view line) {
  const Record record = parse_record(line);
  if (const int version = record_reader.required<int>(record, "format_version"); version != format_version) {
    throw InputError(
        fmt::format("\"format_version\" is {}, and this release reads {}", version, format_version));
  }
  RecordedVariant variant{
      {.name = record_reader.required<std::string>(record, "name"),
       .text = record_reader.required<std::string>(record, "trace"),
       .text_without_locations = record_reader.required<std::string>(record, "trace_in_key"),
       .signature = record_reader.required<std::string>(record, "signature")},
      record_reader.required<std::string>(record, "target")};
  if (record_reader.required<std::string>(record, "checksum") != checksum_of(variant.trace)) {
    throw InputError("\"checksum\" does not match the traces");
  }
  return variant;
}

bool is_torn(std::string_view last_line) {
  const bool starts_as_ours = last_line.starts_with(line_start) || line_start.starts_with(last_line);
  return starts_as_ours && last_line.find('\r') == std::string_view::npos && !Record::accept(last_line);
}

}  // namespace

std::string print_manifest_line(const RecordedVariant& variant) {
  const Trace& trace = variant.trace;
  return print_record({{"checksum", checksum_of(trace)},
                       {"format_version", format_version},
                       {"name", trace.name},
                       {"signature", trace.signature},
                       {"target", variant.target},
                       {"trace", trace.text},
                       {"trace_in_key", trace.text_without_locations}}) +
         "\n";
}

Manifest parse_manifest(std::string_view text) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  Manifest manifest;
  for (std::size_t number = 1; !text.empty(); ++number) {
    const std::size_t end = text.find('\n');
    if (end == std::string_view::npos && is_torn(text)) {
      manifest.torn_bytes = text.size();
      break;
    }
    const std::string_view line = text.substr(0, end);
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.find_first_not_of(" \t\r") == std::string_view::npos) continue;
    manifest.variants.push_back(naming(fmt::format("line {}", number), [&] { return parse_line(line); }));
  }
  return manifest;
}

Manifest read_manifest(const std::filesystem::path& path) {
  const std::string text = read_file(path, max_manifest_bytes);
  try {
    return parse_manifest(text);
  } catch (const InputError& error) {
    throw InputError(
        fmt::format("{}: {}. Remove that line, or record the manifest again with TILEWRIGHT_RECORD.",
                    path.native(), error.what()));
  }
}

void ManifestRecorder::record(const RecordedVariant& variant) {
  const std::scoped_lock lock(mutex_);
  if (recorded_.contains(identity_of(variant))) return;
  try {
    append(variant);
  } catch (const Error& error) {
    warn_once(
        "record " + path_.native(),
        fmt::format("variants are not being recorded in {}: {}. Set TILEWRIGHT_RECORD to a new file in a "
                    "writable folder.",
                    path_.native(), error.what()));
  }
}

void ManifestRecorder::append(const RecordedVariant& variant) {
  const File file(open(path_.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666), path_);
  const int descriptor = file.descriptor();
  if (descriptor < 0) throw SystemError(describe_errno(errno));
  // The lock ends with its holder. Where the file system has none, a torn line may still have a writer.
  const bool is_locked = flock(descriptor, LOCK_EX) == 0;

  // Catches up with earlier runs and other processes.
  const off_t size = lseek(descriptor, 0, SEEK_END);
  if (size < 0) throw SystemError("it is not a regular file");
  if (std::cmp_less(size, bytes_read_)) {
    bytes_read_ = 0;
    recorded_.clear();
  }
  lseek(descriptor, static_cast<off_t>(bytes_read_), SEEK_SET);
  const std::string news = file.read(max_manifest_bytes - bytes_read_);
  const Manifest added = parse_manifest(news);
  for (const RecordedVariant& other : added.variants) recorded_.insert(identity_of(other));
  const std::string_view whole = std::string_view(news).substr(0, news.size() - added.torn_bytes);
  bytes_read_ += whole.size();
  if (added.torn_bytes > 0 && is_locked && ftruncate(descriptor, static_cast<off_t>(bytes_read_)) != 0) {
    throw SystemError(describe_errno(errno));
  }
  if (recorded_.contains(identity_of(variant))) return;

  const std::string line =
      (whole.empty() || whole.ends_with('\n') ? "" : "\n") + print_manifest_line(variant);
  if (bytes_read_ + line.size() > max_manifest_bytes) {
    throw InputError(fmt::format("it has reached the limit of {} bytes", max_manifest_bytes));
  }
  file.write(line);
  recorded_.insert(identity_of(variant));
}

}  // namespace tilewright::detail
