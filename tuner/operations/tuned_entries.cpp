#include "tuner/operations/tuned_entries.h"

#include "runtime/config/names.h"
#include "tuner/operations/catalog.h"
#include "tuner/operations/config_files.h"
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
  for_each_entry(file.preferred(), [&](const ConfigRow& row) {
    if (!row.measurement) return;
    const auto workload = workload_of(kernel, *in_name, row);
    entries.push_back({row.m, workload ? workload->config_from_entry(row.config) : row.config,
                       row.measurement->microseconds, workload});
  });
  return entries;
}

}  // namespace tilewright::tuner
