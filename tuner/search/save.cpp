#include "tuner/search/save.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <cmath>
#include <ctime>

#include "compiler/interface.h"
#include "runtime/config/file.h"
#include "runtime/config/problem.h"
#include "tilewright/error.h"
#include "tuner/measure/timing.h"

namespace tilewright::tuner {
namespace {

double to_whole_nanoseconds(double microseconds) { return std::round(microseconds * 1e3) / 1e3; }

Measurement measurement_of(const Winners& winners, const Workload& workload, const DeviceProperties& device) {
  Measurement measurement{
      .microseconds = to_whole_nanoseconds(winners.best.microseconds),
      .portable_microseconds = to_whole_nanoseconds(winners.portable.microseconds),
      .provenance = {
          {"date", fmt::format("{:%Y-%m-%d}", fmt::gmtime(std::time(nullptr)))},
          {"version", TILEWRIGHT_VERSION},
          {"compiler", compiler::identity()},
          {"device", fmt::format("{} ({}, {} processors)", device.name, device.target, device.processors)},
          {"operands", describe_operands(workload.operands(winners.m))},
          {"l2_policy", l2_policy(device.kind)}}};
  measurement.spread =
      winners.best.spread ? std::optional(std::round(*winners.best.spread * 1e4) / 1e4) : std::nullopt;
  if (!workload.flags().empty()) measurement.provenance.emplace_back("flags", print_flags(workload.flags()));
  if (!device.model.empty()) measurement.provenance.emplace_back("model", device.model);
  if (winners.by_default)
    measurement.default_microseconds = to_whole_nanoseconds(winners.by_default->microseconds);
  return measurement;
}

}  // namespace

std::string describe_operands(const std::vector<Operand>& operands) {
  std::string text;
  for (const Operand& operand : operands) {
    text += fmt::format("{}{} {}{}", text.empty() ? "" : ", ", operand.name, name_of(operand.dtype),
                        operand.layout.column_major ? " column-major" : "");
  }
  return text;
}

void save_without_companion(const ConfigTable& rows, const std::filesystem::path& file) {
  merge_into_config_file(file.parent_path(), file.filename(), rows, {});
  std::error_code not_empty;
  std::filesystem::remove(companion_path(file).parent_path(), not_empty);
}

std::filesystem::path save_winners(const Workload& workload, const DeviceProperties& device,
                                   const std::vector<Winners>& winners,
                                   const std::filesystem::path& directory) {
  ConfigTable portable;
  ConfigTable best;
  for (const Winners& row : winners) {
    portable.push_back({workload.portable_key(row.m), workload.portable_entry(row.portable.config).value()});
    best.push_back({row.m, row.best.config, measurement_of(row, workload, device)});
  }
  const std::string name = workload.file_name(device);
  merge_into_config_file(directory, name, portable, best, [&](const Config& entry) {
    try {
      workload.config_from_entry(entry);
      return true;
    } catch (const InputError&) {
      return false;
    }
  });
  return directory / name;
}

}  // namespace tilewright::tuner
