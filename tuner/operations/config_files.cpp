#include "tuner/operations/config_files.h"

#include "runtime/config/names.h"
#include "runtime/support/text.h"
#include "tuner/operations/catalog.h"
#include "tuner/usage.h"

namespace tilewright::tuner {

namespace fs = std::filesystem;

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

}  // namespace tilewright::tuner
