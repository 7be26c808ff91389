#include "dsl/operation/shape_record.h"

#include <fmt/format.h>

#include <algorithm>

#include "dsl/operation/plan.h"
#include "runtime/cache/record.h"
#include "runtime/config/json.h"
#include "runtime/support/environment.h"
#include "runtime/support/files.h"
#include "runtime/support/hash.h"
#include "runtime/support/log.h"
#include "tilewright/error.h"

namespace tilewright::detail {
namespace {

namespace fs = std::filesystem;

constexpr int format_version = 1;
constexpr std::string_view suffix = ".shape";

/// Not those that only the tuner has, nor sizes such as a pool's, which change from call to call.
Flags flags_of(const OperationPlan& plan, const Sizes& sizes) {
  Flags flags;
  for (std::size_t i = 0; i < plan.settings.size(); ++i) {
    const Setting& setting = plan.settings[i];
    const std::int32_t value = OperationPlan::values_of(sizes)[i];
    const bool is_symbol = setting.kind == Setting::Kind::symbol;
    if (!setting.flag.empty() && setting.use != Setting::Use::tuning_only &&
        (!is_symbol || (setting.bears_on_config && value >= setting.least)))
      flags[setting.flag] = setting.spell(value);
  }
  return flags;
}

RecordedShape parse_shape(const std::string& text) {
  const Record record = parse_record(text);
  if (const int version = record_reader.required<int>(record, "format_version"); version != format_version)
    throw InputError(
        fmt::format("\"format_version\" is {}, and this release reads {}", version, format_version));
  RecordedShape shape{record_reader.required<std::string>(record, "kernel"), {}};
  const auto flags = record_reader.required<Record>(record, "flags");
  for (const auto& each : flags.items())
    shape.flags[each.key()] = record_reader.required<std::string>(flags, each.key());
  return shape;
}

}  // namespace

void record_shape(const OperationPlan& plan, const Sizes& sizes) {
  static const fs::path folder = environment_variable("TILEWRIGHT_RECORD_SHAPES");
  if (folder.empty()) return;
  const std::string text = print_record({{"format_version", format_version},
                                         {"kernel", plan.description.name},
                                         {"flags", flags_of(plan, sizes)}});
  const fs::path file = folder / hash_hex(text).append(suffix);
  try {
    if (fs::exists(file)) return;
    fs::create_directories(folder);
    write_file_atomically(file, text + "\n");
  } catch (const std::runtime_error& error) {
    warn_once("record shapes",
              fmt::format("shapes are not being recorded: {}. Set TILEWRIGHT_RECORD_SHAPES to a "
                          "writable folder.",
                          error.what()));
  }
}

std::vector<RecordedShape> read_shapes(const fs::path& folder) {
  std::error_code error;
  std::vector<fs::path> files = list_directory(folder, &error);
  if (error) throw InputError(fmt::format("cannot read the folder {}: {}", folder.string(), error.message()));
  // Shards must agree on the order.
  std::ranges::sort(files);
  std::vector<RecordedShape> shapes;
  for (const fs::path& file : files) {
    if (file.extension() != suffix || file.filename().string().starts_with('.')) continue;
    const std::string text = read_file(file, max_config_bytes);
    try {
      shapes.push_back(parse_shape(text));
    } catch (const InputError& fault) {
      throw InputError(fmt::format("{}: {}. Delete it, and record again.", file.string(), fault.what()));
    }
  }
  if (shapes.empty()) {
    throw InputError(fmt::format(
        "{} holds no shapes. Run the program with TILEWRIGHT_RECORD_SHAPES set to it.", folder.string()));
  }
  return shapes;
}

}  // namespace tilewright::detail
