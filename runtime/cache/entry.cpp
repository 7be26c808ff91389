#include "runtime/cache/entry.h"

#include <fmt/format.h>

#include "runtime/cache/record.h"
#include "runtime/support/hash.h"
#include "tilewright/error.h"

#define TILEWRIGHT_WRITE_FIELD(name) record[#name] = value.name;
#define TILEWRIGHT_READ_FIELD(name) \
  value.name = detail::record_reader.optional<decltype(value.name)>(record, #name).value_or(value.name);
/// A field that an entry lacks keeps its default, so adding one to a list needs no new format.
#define TILEWRIGHT_STORED_FIELDS(Type, ...)                                        \
  void to_json(detail::Record& record, const Type& value) {                        \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(TILEWRIGHT_WRITE_FIELD, __VA_ARGS__)) \
  }                                                                                \
  void from_json(const detail::Record& record, Type& value) {                      \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(TILEWRIGHT_READ_FIELD, __VA_ARGS__))  \
  }

namespace tilewright::compiler {

TILEWRIGHT_STORED_FIELDS(HostValue, argument, constant)
TILEWRIGHT_STORED_FIELDS(TensorMap, base_argument, element_bytes, extents, strides, box, swizzle_bytes,
                         is_trimmed, rows_before, is_tentative)
TILEWRIGHT_STORED_FIELDS(LaunchInfo, symbol, argument_count, tensor_maps, threads, shared_bytes,
                         scratch_bytes, persistent, cluster, dependent)

}  // namespace tilewright::compiler

namespace tilewright::detail {
namespace {

/// It is part of the key too, so releases with different formats can share a directory.
constexpr std::string_view format_line = "tilewright-cache 1";

std::string_view take_line(std::string_view& bytes) {
  const std::size_t end = bytes.find('\n');
  if (end == std::string_view::npos) throw InputError("it is cut short");
  const std::string_view line = bytes.substr(0, end);
  bytes.remove_prefix(end + 1);
  return line;
}

}  // namespace

const char* own_compiler() { return compiler::identity(); }

std::string cache_key(const Trace& trace, std::string_view target, std::string_view compiler_identity) {
  return hash_hex(
      fmt::format("{}\n{}\n{}\n{}", format_line, compiler_identity, target, trace.text_without_locations));
}

std::string encode_entry(const Entry& entry) {
  const KernelImage& image = entry.image;
  Record header{
      {"key", entry.key},       {"name", image.name},         {"signature", entry.signature},
      {"target", image.target}, {"compiler", entry.compiler}, {"assembler", image.assembler},
      {"launch", image.launch}, {"remarks", image.remarks},   {"assembly_bytes", image.assembly.size()}};
  if (entry.is_simulated) header["simulated"] = true;
  const std::string body = print_record(header) + "\n" + image.assembly + image.binary;
  return fmt::format("{}\n{}\n{}", format_line, hash_hex(body), body);
}

Entry decode_entry(std::string_view key, std::string_view bytes) {
  if (const std::string_view first = take_line(bytes); first != format_line) {
    const std::size_t version = format_line.find(' ') + 1;
    const bool names_a_version = first.size() > version &&
                                 first.starts_with(format_line.substr(0, version)) &&
                                 first.find_first_not_of("0123456789", version) == std::string_view::npos;
    if (names_a_version) throw OtherFormatError("it has the format of another release");
    throw InputError(fmt::format("it does not start with '{}'", format_line));
  }
  const std::string_view checksum = take_line(bytes);
  if (checksum != hash_hex(bytes)) throw InputError("its checksum does not match");
  const Record header = parse_record(take_line(bytes));
  if (record_reader.required<std::string>(header, "key") != key) {
    throw InputError("\"key\" shows that it was stored under another name");
  }
  const auto assembly_bytes = record_reader.required<std::size_t>(header, "assembly_bytes");
  if (assembly_bytes > bytes.size()) throw InputError("it is shorter than \"assembly_bytes\" says");
  return {.key = std::string(key),
          .image = {.name = record_reader.required<std::string>(header, "name"),
                    .target = record_reader.required<std::string>(header, "target"),
                    .launch = record_reader.required<compiler::LaunchInfo>(header, "launch"),
                    .remarks = record_reader.required<std::vector<std::string>>(header, "remarks"),
                    .assembler = record_reader.required<std::string>(header, "assembler"),
                    .assembly = std::string(bytes.substr(0, assembly_bytes)),
                    .binary = std::string(bytes.substr(assembly_bytes))},
          .signature = record_reader.optional<std::string>(header, "signature").value_or(""),
          .compiler = record_reader.optional<std::string>(header, "compiler").value_or(""),
          .is_simulated = record_reader.optional<bool>(header, "simulated").value_or(false)};
}

}  // namespace tilewright::detail
