#include "runtime/cache/entry.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "runtime/hash.h"
#include "tilewright/error.h"

namespace tilewright::compiler {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(HostValue, argument, constant)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TensorMap, base_argument, element_bytes, extents, strides, box,
                                   swizzle_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LaunchInfo, symbol, argument_count, tensor_maps, threads, shared_bytes,
                                   scratch_bytes, persistent, cluster, dependent)

}  // namespace tilewright::compiler

namespace tilewright::detail {
namespace {

using nlohmann::json;

/// It is part of the key too, so releases with different formats can share a directory.
constexpr std::string_view format_line = "tilewright-cache 1";
constexpr int max_header_depth = 8;

std::string_view take_line(std::string_view& bytes) {
  const std::size_t end = bytes.find('\n');
  if (end == std::string_view::npos) throw InputError("it is cut short");
  const std::string_view line = bytes.substr(0, end);
  bytes.remove_prefix(end + 1);
  return line;
}

json parse_header(std::string_view line) {
  return json::parse(line, [](int depth, json::parse_event_t, json&) {
    if (depth > max_header_depth) throw InputError("its header is nested too deeply");
    return true;
  });
}

}  // namespace

std::string cache_key(const Trace& trace, std::string_view target, std::string_view compiler_identity) {
  return hash_hex(
      fmt::format("{}\n{}\n{}\n{}", format_line, compiler_identity, target, trace.text_without_locations));
}

std::string cache_key(const Trace& trace, std::string_view target) {
  return cache_key(trace, target, compiler::identity());
}

std::string encode_entry(std::string_view key, const KernelImage& image) {
  const json header{{"key", key},
                    {"name", image.name},
                    {"target", image.target},
                    {"assembler", image.assembler},
                    {"launch", image.launch},
                    {"remarks", image.remarks},
                    {"assembly_bytes", image.assembly.size()}};
  // A remark can quote a file name, which need not be UTF-8.
  const std::string body =
      header.dump(-1, ' ', false, json::error_handler_t::replace) + "\n" + image.assembly + image.binary;
  return fmt::format("{}\n{}\n{}", format_line, hash_hex(body), body);
}

KernelImage decode_entry(std::string_view key, std::string_view bytes) {
  if (take_line(bytes) != format_line)
    throw InputError(fmt::format("it does not start with '{}'", format_line));
  const std::string_view checksum = take_line(bytes);
  if (checksum != hash_hex(bytes)) throw InputError("its checksum does not match");
  try {
    const json header = parse_header(take_line(bytes));
    if (header.at("key").get<std::string>() != key) throw InputError("it was stored under another name");
    const auto assembly_bytes = header.at("assembly_bytes").get<std::size_t>();
    if (assembly_bytes > bytes.size()) throw InputError("it is shorter than its header says");
    return {.name = header.at("name").get<std::string>(),
            .target = header.at("target").get<std::string>(),
            .launch = header.at("launch").get<compiler::LaunchInfo>(),
            .remarks = header.at("remarks").get<std::vector<std::string>>(),
            .assembler = header.at("assembler").get<std::string>(),
            .assembly = std::string(bytes.substr(0, assembly_bytes)),
            .binary = std::string(bytes.substr(assembly_bytes))};
  } catch (const json::exception& error) {
    throw InputError(fmt::format("its header is invalid: {}", error.what()));
  }
}

}  // namespace tilewright::detail
