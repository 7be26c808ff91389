#include "tuner/operations/tuned_entries.h"

#include <fmt/format.h>

#include "runtime/config/names.h"
#include "tilewright/error.h"
#include "tuner/operations/catalog.h"
#include "tuner/search/save.h"

namespace tilewright::tuner {
namespace {

std::shared_ptr<const Workload> workload_of(const LibraryKernel& kernel, const Flags& in_name,
                                            const ConfigRow& row) {
  if (const Flags flags = recorded_flags(row); !flags.empty()) return kernel.workload(flags);
  if (kernel.has_sizes_not_in_name) return nullptr;
  Flags flags = in_name;
  for (const auto& [flag, value] : flags_of_operands(row)) {
    if (kernel.has_flag(flag)) flags[flag] = value;
  }
  std::shared_ptr<const Workload> likely = kernel.workload(flags);
  return describe_operands(likely->operands(1)) == recorded(row, "operands") ? likely : nullptr;
}

}  // namespace

std::vector<TunedEntry> tuned_entries(const ConfigFile& file, const DeviceProperties& device) {
  const std::string name = sglang_spelling(file.own.path.filename().string());
  if (is_unknown_kernels_file(name)) return {};
  const LibraryKernel& kernel = kernel_of_config_file(name);
  const std::optional<Flags> in_name = kernel.flags_for_file(name, device, {});
  if (!in_name) return {};

  std::vector<TunedEntry> entries;
  ConfigTable rows;
  for (const ConfigRow& row : file.preferred().rows)
    std::ranges::move(each_problem(row), std::back_inserter(rows));
  for (const ConfigRow& row : rows) {
    if (!row.measurement) continue;
    try {
      TunedEntry& entry = entries.emplace_back(row.m, row.config, row.measurement->microseconds,
                                               workload_of(kernel, *in_name, row));
      if (entry.workload) entry.config = entry.workload->config_from_entry(row.config);
    } catch (const InputError& error) {
      throw InputError(
          fmt::format("{}: entry \"{}\": {}", file.preferred().path.string(), row.m, error.what()));
    }
  }
  return entries;
}

Launches bind_placeholders(const Workload& workload, Device device, std::int64_t m, const Config& config) {
  std::vector<TensorView> views = workload.placeholders(m);
  for (TensorView& view : views) view = {device, nullptr, view.dtype(), view.shape(), view.strides()};
  return workload.bind(config, views);
}

}  // namespace tilewright::tuner
