#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "runtime/config/names.h"
#include "runtime/config/problem.h"
#include "runtime/support/files.h"
#include "tools/cli/common.h"
#include "tools/cli/config_files.h"
#include "tuner/search/stored.h"

namespace tilewright::cli {
namespace {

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

/// Runs that saved elsewhere never met each other's winners, nor those at the destination.
void keep_what_is_faster(std::vector<ConfigFile>& files, const std::filesystem::path& directory,
                         const std::string& name) {
  if (tuner::is_unknown_kernels_file(name)) return;  // There is no workload to compare them by.
  const tuner::LibraryKernel& kernel = tuner::kernel_of_config_file(name);
  const auto workload = kernel.workload();
  std::vector<ConfigFile> earlier;
  if (const auto path = find_config_file(directory, name)) earlier.push_back(read_config_file(*path));
  for (ConfigFile& file : files) {
    for (const ConfigFile& rival : earlier) {
      const std::vector<std::int64_t> kept =
          tuner::keep_faster_rows(rival, file, *workload, kernel.has_sizes_not_in_name);
      if (const auto lost = tuner::rows_of_unknown_problems(rival, file); !lost.empty()) {
        note(fmt::format(
            "at M={}, what {} has replaces what {} has. Their companions do not record all of the "
            "problem's flags; if those differ, tune the earlier problem again",
            fmt::join(lost, ","), file.own.path.string(), rival.own.path.string()));
      }
      if (kept.empty()) continue;
      note(fmt::format("at M={}, keeping what {} has, which was timed faster than what {} has",
                       fmt::join(kept, ","), rival.own.path.string(), file.own.path.string()));
    }
    earlier.push_back(file);
  }
}

}  // namespace

ConfigFile read_valid_file(const std::filesystem::path& path) {
  ConfigFile file = read_config_file(path);
  const std::string name = path.filename().string();
  if (tuner::is_unknown_kernels_file(name)) return file;  // Only its own program knows its knobs.
  const auto workload = tuner::kernel_of_config_file(name).workload();
  const auto read = [&](const ConfigRow& row) { return workload->config_from_entry(row.config); };
  configs_in(file.own, read);
  configs_in(file.preferred(), read);
  return file;
}

std::vector<std::filesystem::path> files_named(const std::vector<std::string>& paths) {
  std::vector<std::filesystem::path> files;
  for (const std::string& path : paths) {
    std::error_code missing;
    if (std::filesystem::is_directory(path, missing)) {
      const std::vector<std::filesystem::path> inside = config_files_in(path);
      files.insert(files.end(), inside.begin(), inside.end());
    } else {
      files.emplace_back(path);
    }
  }
  if (files.empty()) throw InputError(fmt::format("there is no .json file in {}", fmt::join(paths, " or ")));
  return files;
}

std::vector<std::filesystem::path> without_shadowed(const std::vector<std::filesystem::path>& files) {
  std::vector<std::filesystem::path> kept;
  for (const std::filesystem::path& file : files) {
    const std::filesystem::path preferred = file.parent_path() / sglang_spelling(file.filename().string());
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

int config_show(const Options& options) {
  const ConfigFile file = read_valid_file(options.files.front());
  if (!file.companion_error.empty()) note("ignoring the companion: " + file.companion_error);
  if (file.edited_since_tuning)
    note("ignoring the companion, because the file was edited after it was tuned");
  const StoredTable& table = file.preferred();
  const auto leave_to_model = [&](const std::string& reason) {
    note(fmt::format("{} {}, so the cost model chooses", table.path.string(), reason));
    print_json(Json::object());
    return exit_done;
  };
  if (table.rows.empty()) return leave_to_model("has no entries");
  // The keys of these files need not be batch sizes.
  const std::string name = table.path.filename().string();
  const bool has_other_keys = name.starts_with("lora_") || name.starts_with(own_kernel_prefix);
  const ConfigRow* row =
      has_other_keys ? &nearest_row(table.rows, options.m) : serving_row(table.rows, options.m);
  if (row == nullptr) return leave_to_model(fmt::format("has no entry near {}", options.m));
  if (yields_to_model(gain_of(*row), row->m, options.m) && !name.starts_with(own_kernel_prefix)) {
    return leave_to_model(fmt::format("records its entry \"{}\" as {} than the default", row->m,
                                      gain_of(*row) == Gain::negative ? "slower" : "no faster"));
  }
  note(fmt::format("entry \"{}\" of {}", row->m, table.path.string()));
  for (const ConfigRow& other : row->others) {
    const std::string_view flags = recorded(other, "flags");
    note(fmt::format("for another problem ({}): {}", flags.empty() ? recorded(other, "operands") : flags,
                     other.config.to_json()));
  }
  print_json(config_to_json(row->config));
  return exit_done;
}

int config_check(const Options& options) {
  Json results = Json::array();
  int status = exit_done;
  for (const std::filesystem::path& file : files_named(options.files)) {
    const std::string& path = file.native();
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

int config_merge(const Options& options) {
  // All are read before any is written, so that a bad one changes nothing.
  std::map<std::string, std::vector<ConfigFile>> by_name;
  for (const std::filesystem::path& path : without_shadowed(files_named(options.files))) {
    ConfigFile file = read_valid_file(path);
    if (!file.companion_error.empty()) throw InputError(file.companion_error);
    if (is_companion(detail::read_file(path, max_config_bytes))) {
      throw InputError(fmt::format(
          "{} is a companion. Name the file in the folder above, which brings it along.", path.string()));
    }
    by_name[sglang_spelling(path.filename().string())].push_back(std::move(file));
  }
  for (const auto& [name, files] : by_name) check_config_file_writable(options.save_path, name);

  Json results = Json::array();
  for (auto& [name, files] : by_name) {
    keep_what_is_faster(files, options.save_path, name);
    ConfigTable portable;
    ConfigTable best;
    for (const ConfigFile& file : files) {
      portable.insert(portable.end(), file.own.rows.begin(), file.own.rows.end());
      best.insert(best.end(), file.preferred().rows.begin(), file.preferred().rows.end());
    }
    // A companion would pass off an engine's file as timed on our kernel.
    if (std::ranges::none_of(files, [](const ConfigFile& file) { return file.companion.has_value(); }))
      best.clear();
    merge_into_config_file(options.save_path, name, portable, best);
    const std::filesystem::path path = std::filesystem::path(options.save_path) / name;
    const std::size_t entries = read_config_file(path).own.rows.size();
    results.push_back({{"file", path.string()}, {"sources", files.size()}, {"entries", entries}});
    if (!options.json) fmt::print("wrote {} ({} entries)\n", path.string(), entries);
  }
  if (options.json) print_json({{"files", results}});
  return exit_done;
}

}  // namespace tilewright::cli
