#include <fmt/format.h>

#include "tools/cli/common.h"

namespace tilewright::cli {
namespace {

/// Reads the file, and validates its entries for the kernel that its name points to.
ConfigFile read_valid_file(const std::filesystem::path& path) {
  ConfigFile file = read_config_file(path);
  const auto workload = kernels::kernel_of_config_file(path.filename().string()).workload();
  configs_in(file.own, *workload);
  configs_in(file.preferred(), *workload);
  return file;
}

const char* companion_state(const ConfigFile& file) {
  if (file.companion) return "current";
  return file.edited_since_tuning ? "outdated" : "none";
}

Json check_file(const std::string& path) {
  try {
    const ConfigFile file = read_valid_file(path);
    if (!file.companion_error.empty()) throw InputError(file.companion_error);
    return {{"file", path},
            {"valid", true},
            {"entries", file.own.rows.size()},
            {"companion", companion_state(file)}};
  } catch (const Error& error) {
    return {{"file", path}, {"valid", false}, {"message", error.what()}};
  }
}

}  // namespace

int config_show(const Options& options) {
  const ConfigFile file = read_valid_file(options.files.front());
  if (!file.companion_error.empty()) note("ignoring the companion: " + file.companion_error);
  if (file.edited_since_tuning)
    note("ignoring the companion, because the file was edited after it was tuned");
  const StoredTable& table = file.preferred();
  if (table.rows.empty()) {
    note(fmt::format("{} has no entries, so the cost model chooses", table.path.string()));
    print_json(Json::object());
    return exit_done;
  }
  const ConfigRow& row = nearest_row(table.rows, options.m);
  note(fmt::format("entry \"{}\" of {}", row.m, table.path.string()));
  print_json(config_to_json(row.config));
  return exit_done;
}

int config_check(const Options& options) {
  Json results = Json::array();
  int status = exit_done;
  for (const std::string& path : options.files) {
    const Json& result = results.emplace_back(check_file(path));
    const bool is_valid = result.at("valid");
    if (!is_valid) {
      status = exit_failed;
      note(result.at("message"));
    }
    if (options.json) continue;
    if (is_valid) {
      fmt::print("ok       {} ({} entries; companion: {})\n", path, result.at("entries").get<int>(),
                 result.at("companion").get<std::string>());
    } else {
      fmt::print("invalid  {}\n", path);
    }
  }
  if (options.json) print_json(results);
  return status;
}

}  // namespace tilewright::cli
