#include "tuner/operations/config_files.h"

#include "runtime/config/names.h"
#include "runtime/support/text.h"
#include "tuner/operations/catalog.h"
#include "tuner/search/save.h"
#include "tuner/usage.h"

namespace tilewright::tuner {
namespace {

namespace fs = std::filesystem;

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

void for_each_entry(const StoredTable& table, const std::function<void(const ConfigRow&)>& visit) {
  for (const ConfigRow& row : table.rows) {
    detail::naming(fmt::format("{}: entry \"{}\"", table.path.string(), row.m),
                   [&] { std::ranges::for_each(each_problem(row), visit); });
  }
}

ConfigFile read_valid_file(const fs::path& path) {
  ConfigFile file = read_config_file(path);
  const std::string name = path.filename().string();
  if (is_unknown_kernels_file(name)) return file;  // Only its own program knows its knobs.
  const auto workload = kernel_of_config_file(name).workload();
  const auto read = [&](const ConfigRow& row) { workload->config_from_entry(row.config); };
  for_each_entry(file.own, read);
  for_each_entry(file.preferred(), read);
  return file;
}

ConfigFile read_intact_file(const fs::path& path) {
  ConfigFile file = read_valid_file(path);
  if (!file.companion_error.empty()) throw InputError(file.companion_error);
  return file;
}

std::vector<fs::path> files_named(const std::vector<std::string>& paths) {
  std::vector<fs::path> files;
  for (const std::string& path : paths) {
    std::error_code missing;
    if (fs::is_directory(path, missing)) {
      std::ranges::move(config_files_in(path), std::back_inserter(files));
    } else {
      files.emplace_back(path);
    }
  }
  if (files.empty()) throw InputError(fmt::format("there is no .json file in {}", fmt::join(paths, " or ")));
  return files;
}

std::vector<fs::path> without_shadowed(const std::vector<fs::path>& files) {
  std::vector<fs::path> kept;
  for (const fs::path& file : files) {
    const fs::path preferred = file.parent_path() / sglang_spelling(file.filename().string());
    if (preferred != file && std::ranges::count(files, preferred) > 0) {
      note(fmt::format(
          "passing over {}, since the file beside it in SGLang's spelling is the one that is used",
          file.string()));
    } else {
      kept.push_back(file);
    }
  }
  return kept;
}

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
